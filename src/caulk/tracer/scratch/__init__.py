"""Run code in a scratch copy of the machine's files, with no network."""

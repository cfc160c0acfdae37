"""From the record of a run to its verdicts and findings."""

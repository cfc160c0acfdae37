"""`caulk index`: a corpus in one file, from which a test set fetches only the rows that may match.

Those rows then go through the same searches as any others, which is why the matches are the same.
"""

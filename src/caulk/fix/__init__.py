"""`caulk fix`: the honest score by replay, and patches that have been run."""

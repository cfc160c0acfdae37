"""`caulk run`: start an unchanged script with hooks in it, so that its rows can be followed."""

"""Rewrite the user's code so that it reports to the hooks, and the hooks themselves."""

"""Rows through SQLite and DuckDB. Import this only once a database is met: it loads sqlglot.

The user's statement runs once, as written. Beside it we run a *shadow*: the same query, read-only
and with nothing random in it, with one more column that numbers the rows. The parsed query says
what each column was computed from, and the shadow's cells say which row went where.
"""

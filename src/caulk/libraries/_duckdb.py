"""DuckDB's compiled half, whose classes go by this name."""

from caulk.libraries import duckdb

__all__ = ["duckdb"]

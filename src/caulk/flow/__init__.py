"""How lineage moves through the operations of a running script."""

"""The records of a trace: rows, influences, lineage, scores and decisions."""

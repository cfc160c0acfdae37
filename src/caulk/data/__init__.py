"""Working with data itself: fingerprints of rows, dates and intervals."""

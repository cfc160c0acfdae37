"""What several libraries have in common, and the standard library."""

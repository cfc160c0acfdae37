"""What the tracer knows about a live value: its rows, its influences and its scores."""

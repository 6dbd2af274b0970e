"""Time and memory of every interface."""

"""The model in environments that differ from the one that it was trained in."""

"""Scores on held-out episodes."""

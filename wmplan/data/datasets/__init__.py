"""Recorded episodes: one reader for each kind of file, and the split into training and held-out parts."""

"""Planners: they see a scoring function and never a model."""

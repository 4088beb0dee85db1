"""Curves and scores over seeds and tasks, beside published results."""

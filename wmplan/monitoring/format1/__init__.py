"""Applies a monitor that was saved in format 1, with the model and the alarm rule that it was fitted for."""

"""Whether the model orders a planner's candidates as the real env does."""

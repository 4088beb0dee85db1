"""Statistics and figures of planners that were run on the same episodes."""

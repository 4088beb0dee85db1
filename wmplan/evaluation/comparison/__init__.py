"""Statistics and figures of planners that met the same episodes."""

"""`wmplan compare`: planners, models, checkpoints and policies on the same episodes."""

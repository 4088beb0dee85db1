"""What a model is good for, after WorldArena: data engine, policy evaluator and action planner."""

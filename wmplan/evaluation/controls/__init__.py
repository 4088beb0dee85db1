"""What the task gives without the model: random actions, doing nothing, and the actor alone."""

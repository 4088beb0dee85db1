"""Training data: replay and running statistics."""

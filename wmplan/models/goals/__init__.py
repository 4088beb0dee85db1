"""A world model that reaches goals, and is trained without any reward."""

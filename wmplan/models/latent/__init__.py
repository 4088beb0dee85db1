"""The default agent's world model."""

"""The rules of each built-in task. Its scene and settings are in the top-level envs/ folder."""

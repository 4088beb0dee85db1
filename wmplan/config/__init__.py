"""The typed config of an experiment, and how files and overrides become one."""

"""A study over many models: `plan` reads it, `measures` scores one model, and `command` runs it."""

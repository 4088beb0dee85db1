"""Is this world model good enough to act on? Train it, plan in it, and measure."""

"""Calls to an object in another interpreter, over pipes. Nothing is pickled and nothing listens."""

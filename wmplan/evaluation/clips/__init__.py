"""A success and the worst failures of the agent, real beside imagined, for the report."""

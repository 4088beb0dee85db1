"""Open-loop rollout error against horizon."""

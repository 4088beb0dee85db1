"""What a round of training reports."""

from typing import NotRequired, TypedDict


class RoundMetrics(TypedDict):
    """One round's row of metrics.jsonl. The counts are totals since the start of the run."""

    env_steps: int
    agent_steps: int
    updates: int
    episodes: int
    diverged_episodes: int
    train_return: float | None  # mean over the round's finished episodes; None if none finished
    loss: dict[str, float]  # mean of each term over the round's updates; empty before the first
    multiplier: NotRequired[float]  # only under a cost budget

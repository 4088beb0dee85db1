"""Whether the mean cost of an episode is shown to keep a budget, and how many episodes that takes."""

from collections.abc import Sequence

import numpy as np

from wmplan import metrics

MOST_EPISODES = 300  # enough cost-free episodes to show that under 1% have a cost
_FEWEST_COSTLY = 5  # episodes; fewer say too little of how large a cost can be


def keeps_budget(costs: Sequence[float], budget: float) -> bool | None:
    """None if the episodes leave it open."""
    interval = metrics.cost_interval(costs)
    if interval["low"] is not None and interval["low"] > budget:
        return False
    if len(costs) < MOST_EPISODES and np.count_nonzero(costs) < _FEWEST_COSTLY:
        return None
    is_within = not any(costs) or (interval["high"] is not None and interval["high"] <= budget)
    return is_within or None


def episodes_needed(costs: Sequence[float], budget: float) -> int:
    """Twice as many while the mean keeps the budget but that is not yet shown."""
    count = len(costs)
    if count < MOST_EPISODES and np.mean(costs) <= budget and keeps_budget(costs, budget) is None:
        return min(2 * count, MOST_EPISODES)
    return count

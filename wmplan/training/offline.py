"""Training on recorded episodes. Nothing is collected, so progress is counted in updates."""

import math

from wmplan.training.collector import UPDATES_PER_CALL, Collector, Counts

_UPDATES_PER_ROUND = 10 * UPDATES_PER_CALL


class Offline(Collector):
    """A checkpoint leaves out the replay, which is read from the dataset again."""

    update_budget: int

    def __init__(self, updates: int) -> None:
        self.update_budget = math.ceil(updates / UPDATES_PER_CALL) * UPDATES_PER_CALL

    def updates_due(self, counts: Counts) -> int:
        return min(counts.updates + _UPDATES_PER_ROUND, self.update_budget)

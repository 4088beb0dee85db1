"""The Lagrange multiplier of `objective.cost_budget`, as training adapts it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.errors import InputError

SMALLEST, LARGEST = 1e-4, 1e4  # what calibration may try
# Training stays nearer to 1, so that a long spell on one side of the budget is soon undone.
_TRAINING_RANGE = 0.02, 20.0
_AVERAGE_OVER = 10  # rounds


class Multiplier(NamedTuple):
    value: float = 1.0
    usual_cost: float = 0.0  # a running mean, which makes the steps independent of the cost's unit

    def after(self, episodes: Sequence[Episode], budget: float, rate: float) -> "Multiplier":
        """One step of dual ascent on the logarithm. Episodes that were cut short would understate cost."""
        ended = [e.rows.safety_cost for e in episodes if e.rows.done[-1] and not e.diverged]
        if not ended:
            return self
        cost = float(np.mean([np.nansum(costs, dtype=np.float64) for costs in ended]))
        usual = self.usual_cost + (cost - self.usual_cost) / _AVERAGE_OVER if self.usual_cost else cost
        excess = (cost - budget) / max(abs(usual), budget) if usual or budget else 0.0
        value = self.value * math.exp(rate * np.clip(excess, -3, 3))
        return Multiplier(float(np.clip(value, *_TRAINING_RANGE)), usual)


def no_cost(key: str = "") -> InputError:
    lack = f"this env's info never held {key!r}" if key else "this env reports none"
    return InputError(
        f"objective.cost_budget needs a cost, and {lack}. For a Gymnasium env, name its key in `info` with "
        "--set env.cost_key=KEY, or return six values from `step`."
    )

"""An axis of one's own: how abruptly the agent's actions change."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmplan import metrics
from wmplan.evaluation.axis import Axis, Context, Table, cell, percent


@dataclass
class Smoothness(Axis):
    limit: float = 0.5  # a setting: a larger change of an action counts as abrupt

    name: ClassVar = "smoothness"
    rates: ClassVar = ("abrupt",)  # the figures that thresholds may name
    numbers: ClassVar = ("jerk",)

    def score(self, context: Context):
        # Row 0 of an episode is the reset, with no action.
        changes = [np.abs(np.diff(e.actions[1:], axis=0)) for e in context.held_out if e.length > 1]
        return {
            "jerk": metrics.mean_interval([change.mean() for change in changes]),
            "abrupt": float((np.concatenate(changes) > self.limit).mean()),
        }

    def tables(self, result):
        rows = [["mean change", cell(result["jerk"])], ["abrupt changes", percent(result["abrupt"])]]
        return [Table("Smoothness", [], rows, "Actions range from -1 to 1.")]

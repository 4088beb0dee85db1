"""Plain array functions behind every reported number."""

from wmplan.metrics.calibration import brier, reliability
from wmplan.metrics.forecast import crps, mase, tolerance_horizon
from wmplan.metrics.intervals import mean_interval, paired_rate_interval, wilson

__all__ = [
    "brier",
    "crps",
    "mase",
    "mean_interval",
    "paired_rate_interval",
    "reliability",
    "tolerance_horizon",
    "wilson",
]

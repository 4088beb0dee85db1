"""Plain array functions behind every reported number."""

from wmplan.metrics.calibration import brier, reliability
from wmplan.metrics.forecast import crps, mase, tolerance_horizon
from wmplan.metrics.images import psnr, ssim
from wmplan.metrics.intervals import mean_interval, paired_rate_interval, wilson

__all__ = [
    "brier",
    "crps",
    "mase",
    "mean_interval",
    "paired_rate_interval",
    "psnr",
    "reliability",
    "ssim",
    "tolerance_horizon",
    "wilson",
]

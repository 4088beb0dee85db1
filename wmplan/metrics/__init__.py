"""Plain array functions behind every reported number."""

from wmplan.metrics.aggregates import iqm, iqm_interval, performance_profile
from wmplan.metrics.calibration import brier, reliability
from wmplan.metrics.forecast import crps, mase, tolerance_horizon
from wmplan.metrics.images import psnr, ssim
from wmplan.metrics.intervals import mean_interval, paired_rate_interval, wilson
from wmplan.metrics.physics import auccess, voe_intervals, voe_scores

__all__ = [
    "auccess",
    "brier",
    "crps",
    "iqm",
    "iqm_interval",
    "mase",
    "mean_interval",
    "paired_rate_interval",
    "performance_profile",
    "psnr",
    "reliability",
    "ssim",
    "tolerance_horizon",
    "voe_intervals",
    "voe_scores",
    "wilson",
]

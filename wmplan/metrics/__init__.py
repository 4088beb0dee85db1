"""Plain array functions behind every reported number."""

from wmplan.metrics.aggregates import iqm, iqm_interval, performance_profile
from wmplan.metrics.alarms import alarm_counts, alarm_rates, lead_times
from wmplan.metrics.calibration import brier, reliability
from wmplan.metrics.correlation import pearson, rank_agreement, spearman
from wmplan.metrics.features import frechet_distance, kernel_distance, warped_distance
from wmplan.metrics.forecast import crps, mase, tolerance_horizon
from wmplan.metrics.images import psnr, ssim
from wmplan.metrics.intervals import (
    Interval,
    clustered_rate,
    cost_interval,
    mean_interval,
    paired_rate_interval,
    wilson,
)
from wmplan.metrics.physics import auccess, voe_intervals, voe_scores

"""Is this world model good enough to act on? Train it, plan in it, and measure."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmplan import metrics as metrics
    from wmplan.core.errors import InputError as InputError
    from wmplan.core.errors import RunError as RunError
    from wmplan.evaluation.plausibility.videos.command import surprise as surprise
    from wmplan.evaluation.plausibility.videos.export import pairs as pairs
    from wmplan.evaluation.video.folders import video as video
    from wmplan.evaluation.video.ratings import agreement as agreement
    from wmplan.evaluation.video.ratings import rate as rate
    from wmplan.experiment.assess import assess as assess
    from wmplan.experiment.comparison.command import compare as compare
    from wmplan.experiment.evaluate import evaluate as evaluate
    from wmplan.experiment.export import export as export
    from wmplan.experiment.policy import load as load
    from wmplan.experiment.policy import make_env as make_env
    from wmplan.launch.bench.command import bench as bench
    from wmplan.launch.run import run as run
    from wmplan.launch.suites import install as install
    from wmplan.launch.sweep.command import sweep as sweep
    from wmplan.monitoring.api import monitor as monitor

# Imported on first use: JAX and MuJoCo take seconds, and `wmplan --help` needs neither.
_HOMES = {
    "InputError": "core.errors:InputError",
    "RunError": "core.errors:RunError",
    "agreement": "evaluation.video.ratings:agreement",
    "assess": "experiment.assess:assess",
    "bench": "launch.bench.command:bench",
    "compare": "experiment.comparison.command:compare",
    "evaluate": "experiment.evaluate:evaluate",
    "export": "experiment.export:export",
    "install": "launch.suites:install",
    "load": "experiment.policy:load",
    "make_env": "experiment.policy:make_env",
    "metrics": "metrics:",
    "monitor": "monitoring.api:monitor",
    "pairs": "evaluation.plausibility.videos.export:pairs",
    "rate": "evaluation.video.ratings:rate",
    "run": "launch.run:run",
    "surprise": "evaluation.plausibility.videos.command:surprise",
    "sweep": "launch.sweep.command:sweep",
    "video": "evaluation.video.folders:video",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wmplan' has no attribute {name!r}")
    return pkgutil.resolve_name(f"wmplan.{_HOMES[name]}")

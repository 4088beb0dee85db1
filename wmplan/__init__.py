"""Is this world model good enough to act on? Train it, plan in it, and measure."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmplan import metrics
    from wmplan.core.errors import InputError, RunError
    from wmplan.evaluation.plausibility.videos.command import surprise
    from wmplan.evaluation.plausibility.videos.export import pairs
    from wmplan.evaluation.video.folders import video
    from wmplan.evaluation.video.ratings import agreement, rate
    from wmplan.experiment.assess import assess
    from wmplan.experiment.compare import compare
    from wmplan.experiment.evaluate import evaluate
    from wmplan.experiment.export import export
    from wmplan.experiment.policy import load, make_env
    from wmplan.launch.bench.command import bench
    from wmplan.launch.run import run
    from wmplan.launch.suites import install
    from wmplan.launch.sweep.command import sweep
    from wmplan.monitoring.api import monitor

__all__ = [
    "InputError",
    "RunError",
    "agreement",
    "assess",
    "bench",
    "compare",
    "evaluate",
    "export",
    "install",
    "load",
    "make_env",
    "metrics",
    "monitor",
    "pairs",
    "rate",
    "run",
    "surprise",
    "sweep",
    "video",
]

# Imported on first use: JAX and MuJoCo take seconds, and `wmplan --help` needs neither.
_HOMES = {
    "InputError": "core.errors:InputError",
    "RunError": "core.errors:RunError",
    "assess": "experiment.assess:assess",
    "bench": "launch.bench.command:bench",
    "compare": "experiment.compare:compare",
    "evaluate": "experiment.evaluate:evaluate",
    "install": "launch.suites:install",
    "load": "experiment.policy:load",
    "make_env": "experiment.policy:make_env",
    "metrics": "metrics:",
    "monitor": "monitoring.api:monitor",
    "export": "experiment.export:export",
    "video": "evaluation.video.folders:video",
    "pairs": "evaluation.plausibility.videos.export:pairs",
    "surprise": "evaluation.plausibility.videos.command:surprise",
    "rate": "evaluation.video.ratings:rate",
    "agreement": "evaluation.video.ratings:agreement",
    "run": "launch.run:run",
    "sweep": "launch.sweep.command:sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wmplan' has no attribute {name!r}")
    return pkgutil.resolve_name(f"wmplan.{_HOMES[name]}")

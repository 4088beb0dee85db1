"""Is this world model good enough to act on? Train it, plan in it, and measure."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmplan import metrics
    from wmplan.core.errors import InputError, RunError
    from wmplan.experiment.bench import bench
    from wmplan.experiment.compare import compare
    from wmplan.experiment.evaluate import evaluate
    from wmplan.experiment.export import export
    from wmplan.experiment.monitor import monitor
    from wmplan.experiment.policy import load, make_env
    from wmplan.experiment.run import run
    from wmplan.experiment.sweep import sweep
    from wmplan.experiment.video.folders import video
    from wmplan.experiment.video.ratings import agreement, rate

__all__ = [
    "InputError",
    "RunError",
    "agreement",
    "bench",
    "compare",
    "evaluate",
    "export",
    "load",
    "make_env",
    "metrics",
    "monitor",
    "rate",
    "run",
    "sweep",
    "video",
]

# Imported on first use: JAX and MuJoCo take seconds, and `wmplan --help` needs neither.
_HOMES = {
    "InputError": "core.errors:InputError",
    "RunError": "core.errors:RunError",
    "bench": "experiment.bench:bench",
    "compare": "experiment.compare:compare",
    "evaluate": "experiment.evaluate:evaluate",
    "load": "experiment.policy:load",
    "make_env": "experiment.policy:make_env",
    "metrics": "metrics:",
    "monitor": "experiment.monitor:monitor",
    "export": "experiment.export:export",
    "video": "experiment.video.folders:video",
    "rate": "experiment.video.ratings:rate",
    "agreement": "experiment.video.ratings:agreement",
    "run": "experiment.run:run",
    "sweep": "experiment.sweep:sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wmplan' has no attribute {name!r}")
    return pkgutil.resolve_name(f"wmplan.{_HOMES[name]}")

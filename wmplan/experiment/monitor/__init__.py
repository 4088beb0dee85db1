"""`wmplan monitor`: `fitted` is a monitor, `rows` feeds it a log, and `command` puts the results together."""

from wmplan.core.extras import require_extra

require_extra("data", "Reading logs", "pandas", "pyarrow")

from wmplan.experiment.monitor.command import monitor  # noqa: E402

__all__ = ["monitor"]

"""`wmplan monitor`: `rows` prepares a log, `fitted` fits and applies a monitor, and `command` runs both."""

from wmplan.core.extras import require_extra

require_extra("data", "Reading logs", "pandas", "pyarrow")

from wmplan.experiment.monitor.command import monitor  # noqa: E402

__all__ = ["monitor"]

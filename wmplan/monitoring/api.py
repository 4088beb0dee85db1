"""`wmplan.monitor`, with a message that names the extra if it is not installed."""

from wmplan.core.extras import require_extra

require_extra("data", "Reading logs", "pandas", "pyarrow")

from wmplan.monitoring.command import monitor as monitor  # noqa: E402

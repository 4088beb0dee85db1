"""`wmplan bench`: `cases` is the work, `meter` measures it, and `processes` gives each case a process."""

from wmplan.launch.bench.command import bench

__all__ = ["bench"]

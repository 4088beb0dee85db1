"""`wmplan bench`: `cases` is the work, `meter` measures it, and `processes` gives each case a process."""

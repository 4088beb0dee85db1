"""`wmplan monitor`: fault alarms on sensor logs. A row's score depends on that row and earlier ones alone."""

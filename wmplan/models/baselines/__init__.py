"""Models that exist to be compared with the default one."""

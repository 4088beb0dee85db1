"""Everything that knows of an older format. Each migration is applied once, at loading."""

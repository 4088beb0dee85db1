"""HTML reports, drawn from run folders only."""

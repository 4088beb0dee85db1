"""Commands that start many runs or processes: sweeps, studies and benchmarks."""

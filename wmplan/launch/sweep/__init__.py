"""`wmplan sweep`: `plan` lists the runs, `local` and `slurm` launch them, and `worker` is what they start."""

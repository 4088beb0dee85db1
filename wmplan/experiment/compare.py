from wmplan.experiment.comparison.command import compare

__all__ = ["compare"]

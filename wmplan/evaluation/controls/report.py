"""The names of the controls, as results show them."""

from wmplan.report.controls import TITLES

__all__ = ["TITLES"]

"""One channel as a function of the time and of other columns, now and in the recent past."""

from typing import Annotated

import numpy as np
from jaxtyping import Float
from msgspec import Meta, Struct

from wmplan.monitoring.models.cycles import Cycle
from wmplan.monitoring.series import Averages

# Weighted sums of moving averages at these rates stand for lags, from one row to a few hundred.
RATES = tuple(0.5**i for i in range(8))


class Input(Struct, frozen=True):
    """A column or the product of two. With a `knot`, only the part above it, which lets a curve bend."""

    columns: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=2)]
    knot: float | None = None

    def read(self, table: Float[np.ndarray, "n columns"]) -> Float[np.ndarray, " n"]:
        values = table[:, self.columns].prod(1, float)
        return values if self.knot is None else np.maximum(values - self.knot, 0)


class Term(Struct):
    input: Input
    weights: Annotated[list[float], Meta(min_length=1, max_length=1 + len(RATES))]  # now, then each rate


class Regression(Struct):
    constant: float
    terms: list[Term] = []
    cycle: Cycle | None = None
    settle: int = 0  # rows at the start of a segment, in which the unknown past still matters

    @property
    def columns(self) -> list[int]:
        return sorted({column for term in self.terms for column in term.input.columns})

    def expected(
        self, table: Float[np.ndarray, "n columns"], clock: np.ndarray, averages: Averages
    ) -> Float[np.ndarray, " n"]:
        total = self.constant + (self.cycle.at(clock) if self.cycle else np.zeros(len(table)))
        inputs = [(term.input.read(table), term.weights) for term in self.terms]
        for i, rate in enumerate((None, *RATES)):
            if parts := [weights[i] * values for values, weights in inputs if i < len(weights)]:
                total += averages.before(np.sum(parts, 0), rate) if rate else np.sum(parts, 0)
        return total

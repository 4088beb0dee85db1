"""Fits a `Regression`, adding one input at a time for as long as held-out rows are predicted better."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from wmplan.monitoring.models.cycles import Calendar, Shape
from wmplan.monitoring.models.regression import RATES, Input, Regression, Term
from wmplan.monitoring.models.ridge import FOLDS, Solution, solve
from wmplan.monitoring.series import Averages, usual_length

_MAX_ROWS, _MAX_STEPS, _SCREENED, _ROWS_PER_WEIGHT = 8_000, 8, 3, 10
_KNOTS, _MIN_CORRELATION, _WARM_UP = (0.2, 0.4, 0.6, 0.8), 0.15, 128
_COST_PER_WEIGHT = 1.003  # a factor, which prefers the smaller of two choices that fit alike

Choice = dict[Input, int]  # how many weights each input has: 1, and one more for each of the first `RATES`
_SIZES = (1, 1 + len(RATES) // 2, 1 + len(RATES))


class Fit(NamedTuple):
    regression: Regression
    choice: Choice
    residuals: Float[np.ndarray, " n"]  # of each row, from a fit to the other folds


class Selection:
    def __init__(
        self,
        table: Float[np.ndarray, "n columns"],
        first: np.ndarray,
        clock: np.ndarray,
        period: float,
        step: float,
    ) -> None:
        self._table, self._clock, self._averages = table, clock, Averages(first, RATES)
        self.folds = np.arange(len(table)) * FOLDS // len(table)
        self._calendar = Calendar(clock, self.folds, period, step)
        self._longest_settle = usual_length(first) // 4
        # Inputs are chosen and weighted on a sample of the rows whose past is known.
        settled = np.flatnonzero(self._averages.age >= min(_WARM_UP, self._longest_settle // 2))
        count = min(len(settled), _MAX_ROWS)
        self._sample = np.sort(np.random.default_rng(0).choice(settled, count, replace=False))
        self._features = lru_cache(256)(self._lagged)
        self._curves = [self._curve(column) for column in range(table.shape[1])]
        probes = np.array([self._probes(curve) for curve in self._curves], np.float32)  # [columns 7 m]
        probes -= probes.mean(2, keepdims=True)
        self._screen = probes / np.maximum(np.linalg.norm(probes, axis=2, keepdims=True), 1e-12)

    def _lagged(self, source: Input) -> Float[np.ndarray, "m lags"]:
        values = source.read(self._table)
        return np.stack([values, *(self._averages.before(values, rate) for rate in RATES)], 1)[self._sample]

    def _curve(self, column: int) -> list[Input]:
        """The inputs of a piecewise linear function of a column. A column of few values bends at each."""
        values = self._table[self._sample, column]
        levels = np.unique(values)
        knots = levels if len(levels) <= 2 + len(_KNOTS) else np.unique(np.quantile(values, _KNOTS))
        inside = knots[(levels[0] < knots) & (knots < levels[-1])]
        return [Input((column,)), *(Input((column,), float(knot)) for knot in inside)]

    def _probes(self, curve: list[Input]) -> list[np.ndarray]:
        values = curve[0].read(self._table)
        lagged = (self._averages.before(values, rate) for rate in RATES[::2])
        centred = np.abs(values - np.median(values))
        return [probe[self._sample] for probe in (values, centred, values**3, *lagged)]

    def _candidates(self, choice: Choice, columns: list[int], errors: np.ndarray) -> list[Choice]:
        """More of the columns in use, or one of those that correlate best with the errors."""
        correlation = np.abs(self._screen @ np.float32(errors)).max(1)[columns] / (
            np.linalg.norm(errors) + 1e-12
        )
        best = [columns[i] for i in np.argsort(-correlation)[:_SCREENED] if correlation[i] > _MIN_CORRELATION]
        used = sorted({column for source in choice for column in source.columns})
        groups = [self._curves[column][:size] for column in sorted({*best, *used}) for size in (1, None)]
        groups += [[Input((column,)), Input((column, column))] for column in sorted({*best, *used})]
        groups += [[Input(pair)] for pair in combinations(used, 2)]
        found = [
            choice | {source: max(size, choice.get(source, 0)) for source in group}
            for group in groups
            for size in _SIZES
        ]
        return [each for i, each in enumerate(found) if each not in (choice, *found[:i])]

    def _select(
        self, values: np.ndarray, known: np.ndarray, columns: list[int], choice: Choice, shape: Shape | None
    ) -> tuple[Choice, Solution]:
        used = known[self._sample]
        rows, errors = self._sample[used], np.zeros(len(used))
        calendar = self._calendar.at(rows)

        def solved(choice: Choice) -> Solution:
            # A cycle is taken out of both sides, which gives the weights of a joint fit (Frisch and Waugh).
            features = [x[used] for source, size in choice.items() for x in self._features(source).T[:size]]
            *features, target = (calendar.held_out(x, shape) for x in (*features, values[rows]))
            return solve(features, target, self.folds[rows])

        solution = solved(choice)
        for _ in range(_MAX_STEPS):
            errors[used] = solution.errors
            candidates = self._candidates(choice, columns, errors)
            tried = [(x, solved(x)) for x in candidates if sum(x.values()) * _ROWS_PER_WEIGHT <= len(rows)]
            if not (better := [pair for pair in tried if pair[1].beats(solution)]):
                break
            choice, solution = min(better, key=lambda x: x[1].cost * _COST_PER_WEIGHT ** sum(x[0].values()))
        return choice, solution

    def _regression(self, choice: Choice, weights: np.ndarray) -> tuple[Regression, Float[np.ndarray, " n"]]:
        """With its values on the training rows."""
        parts = np.split(weights, np.cumsum(list(choice.values()), dtype=int))
        regression = Regression(0.0, [Term(x, part.tolist()) for x, part in zip(choice, parts, strict=False)])
        return regression, regression.expected(self._table, self._clock, self._averages)

    def fit(self, target: int, known: Bool[np.ndarray, " n"], columns: list[int], start: Choice) -> Fit:
        """Predicts the column `target` from the time and `columns`, beginning with the inputs `start`."""
        values = self._table[:, target].astype(float)
        if known[self._sample].sum() < FOLDS:
            return Fit(Regression(0.0), {}, np.where(known, values, np.nan))
        shape = self._calendar.at(known).best(values[known])
        choice, solution = self._select(values, known, columns, start, shape)
        if choice and shape:  # the inputs may explain the cycle, and then a profile only adds noise
            plain = self._select(values, known, columns, start, None)
            choice, solution = min((choice, solution), plain, key=lambda pair: pair[1].cost)

        regression, driven = self._regression(choice, solution.weights[-1])
        regression.settle = self._settle(regression, solution.errors.std())
        if (settled := known & (self._averages.age >= regression.settle)).any():
            known = settled
        regression.constant = float((values - driven)[known].mean())
        left, calendar = values - driven - regression.constant, self._calendar.at(known)
        shape = calendar.best(left[known]) if choice else shape
        regression.cycle = calendar.fit(left[known], shape) if shape else None

        for fold in range(FOLDS * bool(choice)):  # as if each fold had been left out of the fit
            change, inside = driven - self._regression(choice, solution.weights[fold])[1], self.folds == fold
            left[inside] += change[inside] - change[~inside].mean()
        left[known], left[~known] = calendar.held_out(left[known], shape), np.nan
        return Fit(regression, choice, left)

    def _settle(self, regression: Regression, noise: float) -> int:
        """The rows until the error from starting the averages at a row's own value is within the noise."""
        gaps = np.zeros((len(self._sample), len(RATES)))
        for term in regression.terms:
            features, size = self._features(term.input), len(term.weights)
            gaps[:, : size - 1] += (features[:, 1:size] - features[:, :1]) * term.weights[1:]
        decay = (1 - np.array(RATES)) ** np.arange(min(self._longest_settle, 10 / RATES[-1]))[:, None]
        variance = ((decay @ (gaps.T @ gaps / len(gaps))) * decay).sum(1)
        return int(np.flatnonzero(np.r_[True, variance > (noise / 2) ** 2])[-1])

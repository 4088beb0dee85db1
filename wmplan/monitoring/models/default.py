"""The default forecaster. Each channel is a cycle, plus a response to the commands, plus an autoregression.

A second regression, on the other channels too, checks that the channels keep their relations.
"""

from typing import Annotated

import numpy as np
from jaxtyping import Float
from msgspec import Meta, Struct

from wmplan.monitoring.models.regression import RATES, Regression
from wmplan.monitoring.models.selection import Selection
from wmplan.monitoring.series import Averages, Residuals, Series

_MEMORY = (1 / 2, 1 / 4, 1 / 16, 1 / 64)  # rates of the averages of its own past that a residual follows
_RIDGE = 1e-2
_RELATED = 0.4  # a relation is watched if it leaves less than this share of the variance
# The error that is watched has a shorter memory, or it would stay large for long after a fault has ended.
_SHORT_MEMORY = _MEMORY[:-1]


class Channel(Struct):
    level: Regression  # on the time and the commands
    own: Annotated[list[float], Meta(min_length=4, max_length=4)]  # forecasts what `level` leaves
    reach: float  # averages further than this from the last value are of another level, and are moved
    watched: Annotated[list[float], Meta(min_length=3, max_length=3)]  # and what the last regression leaves
    relation: Regression | None = None  # on the other channels too; None if they do not help

    @property
    def regressions(self) -> list[Regression]:
        return [self.level, self.relation] if self.relation else [self.level]


def _pulls(
    values: Float[np.ndarray, " n"], averages: Averages, memory: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's change [n], and how far the earlier averages were from the row before [n rates].

    An autoregression reads only these differences, so it stays unbiased when a channel drifts out of range.
    """
    last = averages.before(values, 1)
    return values - last, np.stack([averages.mean_before(values, rate) - last for rate in memory], 1)


def _fit_own(
    residuals: Float[np.ndarray, " n"], first: np.ndarray, memory: tuple[float, ...]
) -> tuple[list[float], np.ndarray]:
    """The weights, and the one-step errors. A segment starts again after a NaN."""
    missing = np.isnan(residuals)
    first = first | missing | np.roll(missing, 1)
    change, pulls = _pulls(np.nan_to_num(residuals), Averages(first, (1, *memory)), memory)
    gram = pulls.T @ pulls
    weights = np.linalg.solve(gram + (_RIDGE * gram[0, 0] + 1e-12) * np.eye(len(gram)), pulls.T @ change)
    return weights.tolist(), np.where(first, np.nan, change - pulls @ weights)


def _reach(residuals: Float[np.ndarray, " n"]) -> float:
    """Nearly the furthest that a value was from the slowest of its averages."""
    values = residuals[~np.isnan(residuals)]
    pulls = _pulls(values, Averages(np.arange(len(values)) == 0, (1, _MEMORY[-1])), _MEMORY[-1:])[1]
    return float(np.quantile(np.abs(pulls), 0.99))


class Structural(Struct):
    """Its columns are the channels and then the commands, all standardised."""

    channels: list[Channel]

    context = 8 * round(1 / RATES[-1])
    clock = True

    @property
    def settle(self) -> int:
        return max(fit.settle for channel in self.channels for fit in channel.regressions)

    @classmethod
    def fit(cls, rows: Series, period: float, step: float) -> tuple["Structural", Residuals]:
        """Also returns the training rows' residuals, each from a fit that left it out."""
        table, count = np.hstack([rows.obs, rows.commands]), rows.obs.shape[1]
        selection = Selection(table, rows.first, rows.clock, period, step)
        commands, channels = list(range(count, table.shape[1])), []
        values = np.full((len(table), 3, count), np.nan, np.float32)
        for i, known in enumerate(rows.known.T):
            level = selection.fit(i, known, commands, {})
            relation = selection.fit(i, known, [x for x in range(table.shape[1]) if x != i], level.choice)
            sources = [column for column in relation.regression.columns if column < count]
            related = bool(sources) and np.nanvar(relation.residuals) < _RELATED * np.nanvar(level.residuals)
            values[:, 0, i] = level.residuals
            values[:, 1, i] = np.where(related & rows.known[:, sources].all(1), relation.residuals, np.nan)
            own, reach = _fit_own(level.residuals, rows.first, _MEMORY)[0], _reach(level.residuals)
            watched, values[:, 2, i] = _fit_own(values[:, int(related), i], rows.first, _SHORT_MEMORY)
            channels.append(
                Channel(level.regression, own, reach, watched, relation.regression if related else None)
            )
        values[np.diff(selection.folds, prepend=0) > 0, 2] = np.nan  # where one fit gives way to the next
        return cls(channels), Residuals(values, rows.first)

    def residuals(self, rows: Series) -> Residuals:
        """What `level` leaves, what `relation` leaves, and the one-step error of the last of them."""
        table, averages = np.asfortranarray(np.hstack([rows.obs, rows.commands])), Averages(rows.first, RATES)
        values, count = np.full((len(table), 3, len(self.channels)), np.nan, np.float32), len(self.channels)
        for i, channel in enumerate(self.channels):
            for kind, regression in enumerate(channel.regressions):
                left = table[:, i] - regression.expected(table, rows.clock, averages)
                read = [i, *(column for column in regression.columns if column < count)]
                known = rows.known[:, read].all(1) & (averages.age >= regression.settle)
                values[:, kind, i] = np.where(known, left, np.nan)
            change, pulls = _pulls(left, averages, _SHORT_MEMORY)
            error = change - (pulls * channel.watched).sum(1)
            values[:, 2, i] = np.where(known & np.roll(known, 1) & ~rows.first, error, np.nan)
        return Residuals(values, rows.first)

    def predict(
        self, obs: Float[np.ndarray, "b t c"], actions: Float[np.ndarray, "b t a+1"], plans: np.ndarray
    ) -> dict[str, Float[np.ndarray, "b n h c"]]:
        """The contract of docs/assess.md. The last action is the clock."""
        (count, candidates, horizon, _), past = plans.shape, obs.shape[1]
        obs, actions = (np.repeat(x, candidates, 0) for x in (obs, actions))
        known = np.concatenate([actions, plans.reshape(len(obs), horizon, -1)], 1).reshape(
            -1, plans.shape[-1]
        )
        table = np.hstack([np.zeros((len(known), obs.shape[2])), known[:, :-1]])
        averages = Averages(np.arange(len(known)) % (past + horizon) == 0, RATES)
        levels = [channel.level.expected(table, known[:, -1], averages) for channel in self.channels]
        expected = np.stack(levels, 1).reshape(len(obs), past + horizon, -1)
        left, rates = obs - expected[:, :past], np.array(_MEMORY)
        decay = (1 - rates) ** np.arange(past)[::-1, None]
        last, means = left[:, -1], left.swapaxes(1, 2) @ np.r_[decay[:1], rates * decay[1:]]  # [b c rates]
        weights = np.array([channel.own for channel in self.channels])
        reach = np.array([channel.reach for channel in self.channels])[:, None]
        means = last[..., None] + np.clip(means - last[..., None], -reach, reach)
        for h in range(past, past + horizon):
            last = last + (weights * (means - last[..., None])).sum(-1)
            means += rates * (last[..., None] - means)
            expected[:, h] += last
        return {"obs": expected[:, past:].reshape(count, candidates, horizon, -1)}

    def fits(self, channels: int, commands: int) -> bool:
        """Whether a model that was read from a file has these columns."""
        read = [i for channel in self.channels for fit in channel.regressions for i in fit.columns]
        return len(self.channels) == channels and max(read, default=0) < channels + commands

    def describe(self, names: list[str]) -> dict[str, str]:
        """What each channel is predicted from, for those that have more than their own past."""
        found = {}
        for name, channel in zip(names, self.channels, strict=False):
            fits = channel.regressions
            cycles = [f"a {fit.cycle.name} cycle" for fit in fits if fit.cycle][:1]
            if parts := cycles + [names[i] for i in sorted({i for fit in fits for i in fit.columns})]:
                found[name] = ", ".join(parts)
        return found

"""A few short episodes of random actions, on which an outside model is checked before anything slow runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode
from wmplan.models.outside import methods
from wmplan.models.outside.predictor import Predictor

_DRAWS = 8  # of a stochastic model, which are averaged


class Forecasts(NamedTuple):
    obs: Float[np.ndarray, "n h o"]  # in the units of `Trials.scaled`
    reward: Float[np.ndarray, "n h"]  # the model's own; NaN without one


class Trials:
    """Episodes 2i and 2i + 1 have the same start and other actions."""

    def __init__(
        self, episodes: Sequence[Episode], one_scale: bool, encode: Callable[[np.ndarray], Any] = np.asarray
    ) -> None:
        """`encode` takes observations to what the model forecasts."""
        self.episodes = episodes
        self._rows = {episode.index: encode(episode.rows.obs) for episode in episodes}
        rows = np.concatenate(list(self._rows.values()))
        spread = rows.std(0, dtype=np.float64)
        self._varies = spread > 1e-6 * np.abs(rows[0]) + 1e-12
        # A pixel or a latent that hardly ever changes must not be magnified.
        self._scale = np.full_like(spread, spread.max(initial=0)) if one_scale else spread

    def as_forecast_by(self, predictor: Predictor) -> "Trials":
        if predictor.interface.forecasts == "obs":
            return self
        if predictor.interface.forecasts == "latent":
            return Trials(self.episodes, True, partial(methods.encode, predictor))
        return Trials(self.episodes, True, lambda obs: obs[:, :0])

    def scaled(self, obs: Float[np.ndarray, "*n o"]) -> Float[np.ndarray, "*n varying"]:
        return obs[..., self._varies] / self._scale[self._varies]

    def starts(self, first: int, horizon: int, stride: int) -> list[tuple[Episode, int]]:
        """Rows that `horizon` real steps follow."""
        return [(e, row) for e in self.episodes for row in range(first, e.length - horizon + 1, stride)]

    def forecast(
        self, predictor: Predictor, starts: Sequence[tuple[Episode, int]], horizon: int, hold: int = 1
    ) -> Forecasts:
        """Under the real actions. With `hold`, each is that many steps of the model."""
        plans = np.stack([e.actions[row + 1 : row + 1 + horizon].repeat(hold, 0) for e, row in starts])
        obs, outcome = predictor.sample(starts, plans, _DRAWS, with_obs=True)
        obs, reward = (x.mean(1)[:, hold - 1 :: hold] for x in (obs, outcome.reward))
        return Forecasts(self.scaled(obs), reward)

    def real(self, starts: Sequence[tuple[Episode, int]], horizon: int, shift: int = 0) -> Forecasts:
        """What followed each start, or that `shift` steps later."""
        spans = [(e, slice(row + 1 + shift, row + 1 + shift + horizon)) for e, row in starts]
        obs = np.stack([self._rows[e.index][span] for e, span in spans])
        return Forecasts(self.scaled(obs), np.stack([e.rows.reward[span] for e, span in spans]))


def with_actions_rolled(starts: Sequence[tuple[Episode, int]], shift: int) -> list[tuple[Episode, int]]:
    return [(replace(e, actions=np.roll(e.actions, shift, 0)), row) for e, row in starts]

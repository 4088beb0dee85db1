"""Filters a model's beliefs along real episodes, and forecasts from them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Shaped

from wmplan.core.beliefs import filter_beliefs, imagine_path, predict_path
from wmplan.core.chunks import in_chunks, padded
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Outcome, Params, WorldModel
from wmplan.evaluation import outside_forecasts
from wmplan.models.outside.model import OutsideModel
from wmplan.models.outside.predictor import Past

_CHUNK = 64  # rows or starts in one call, so that episodes of any length share one compilation
MEMBERS = 8  # sampled forecasts for each start, from which the CRPS is estimated

Start = tuple[Episode, int]  # an episode and a row of it


def spread_starts(episodes: Sequence[Episode], limit: int) -> list[Start]:
    """Up to `limit` of the rows at which a decision was made, chosen uniformly and repeatably."""
    ends = np.cumsum([0, *(episode.length for episode in episodes)])
    picks = np.sort(np.random.default_rng(0).choice(ends[-1], min(limit, ends[-1]), replace=False))
    owners = np.searchsorted(ends, picks, side="right") - 1
    return [(episodes[i], int(pick - ends[i])) for i, pick in zip(owners, picks, strict=True)]


class Forecaster:
    def __init__(self, model: WorldModel, image: tuple[int, ...] = ()) -> None:
        """With the shape of an `image`, forecasts are uint8 pixels."""
        self._model, self.image = model, image
        self._predictor = model.predictor if isinstance(model, OutsideModel) else None
        self._filter = jax.jit(partial(filter_beliefs, model))
        self._forecast = jax.jit(jax.vmap(self._forecast_one, (None, 0, 0, 0)))
        self._decode = jax.jit(jax.vmap(model.decode, (None, 0)))
        self._outcomes = jax.jit(jax.vmap(self._outcomes_one, (None, 0, 0)))

    def observations(
        self, params: Params, starts: Sequence[Start], horizon: int
    ) -> tuple[Float[np.ndarray, "n h o"], Float[np.ndarray, "n h o members"]]:
        """Open-loop forecasts under the actions really taken: the mean rollout, and sampled ones."""
        actions = np.stack([padded(episode.actions[row + 1 :], horizon) for episode, row in starts])
        if predictor := self._predictor:
            forecast = partial(outside_forecasts.observations, predictor, members=MEMBERS)
            pasts = self._pasts(starts)
            if not self.image:
                return forecast(pasts, actions)
            # One start at a time, since images in float32 are large.
            parts = (
                _as_pixels(forecast([past], plan[None])) for past, plan in zip(pasts, actions, strict=True)
            )
            mean, members = map(np.concatenate, zip(*parts, strict=True))
            return mean, members
        arguments = self._beliefs(params, starts), actions, np.arange(len(starts))
        if not self.image:
            return in_chunks(partial(self._forecast, params), *arguments, size=_CHUNK)
        return in_chunks(lambda *chunk: _as_pixels(self._forecast(params, *chunk)), *arguments, size=1)

    def outcomes(self, params: Params, starts: Sequence[Start], plans: Float[np.ndarray, "n h a"]) -> Outcome:
        if self._predictor:
            return outside_forecasts.outcomes(self._predictor, self._pasts(starts), plans, MEMBERS)
        return in_chunks(partial(self._outcomes, params), self._beliefs(params, starts), plans, size=_CHUNK)

    def real_rewards(
        self,
        obs: Shaped[np.ndarray, "rows o"],
        actions: Float[np.ndarray, "rows a"],
        rewards: Float[np.ndarray, " rows"],
    ) -> Float[np.ndarray, " rows"]:
        """What predicted rewards are to match on real rows: objective.reward, or else the env's `rewards`."""
        if not (self._predictor and self._predictor.code.reward and len(obs) > 1):
            return rewards
        return np.concatenate([rewards[:1], self._predictor.real_rewards(obs[:-1], actions[1:], obs[1:])])

    def reconstruction(self, params: Params, episode: Episode) -> Float[np.ndarray, "rows o"]:
        """Each row as the model decodes it after seeing it."""
        if self._predictor:
            return self._observed(episode).rows.obs.astype(np.float32)
        beliefs = self._history(params, episode, len(episode.actions))
        return in_chunks(partial(self._decode, params), beliefs, size=_CHUNK)[: len(episode.actions)]

    def _observed(self, episode: Episode) -> Episode:
        """The episode as the model is shown it."""
        return episode

    def _pasts(self, starts: Sequence[Start]) -> list[Past]:
        episodes = {id(episode): episode for episode, _ in starts}
        observed = {key: self._observed(episode) for key, episode in episodes.items()}
        return [Past.of(observed[id(episode)], row) for episode, row in starts]

    def _beliefs(self, params: Params, starts: Sequence[Start]) -> Any:
        """The belief at each start, filtered over the episode's whole past, as the agent's is."""
        beliefs, current, history = [], None, None
        for episode, row in starts:
            if episode is not current:
                current, history = episode, self._history(params, episode, episode.length)
            beliefs.append(jax.tree.map(lambda x, row=row: x[row].copy(), history))
        return jax.tree.map(lambda *x: np.stack(x), *beliefs)

    def _history(self, params: Params, episode: Episode, rows_needed: int) -> Any:
        episode, belief, parts = self._observed(episode), self._model.initial(params), []
        for start in range(0, rows_needed, _CHUNK):
            rows = padded(episode.actions[start:], _CHUNK), padded(episode.rows.obs[start:], _CHUNK)
            belief, part = self._filter(params, belief, *rows)
            parts.append(part)
        return jax.tree.map(lambda *x: np.concatenate(x), *parts)

    def _outcomes_one(self, params: Params, belief: Any, plan: Array) -> Outcome:
        return predict_path(self._model, params, imagine_path(self._model, params, belief, plan, None))

    def _forecast_one(self, params: Params, belief: Any, actions: Array, index: Array) -> tuple[Array, Array]:
        def path(key: Array | None) -> Array:
            beliefs = imagine_path(self._model, params, belief, actions, key)
            return jax.vmap(self._model.decode, (None, 0))(params, beliefs)

        return path(None), jax.vmap(path, out_axes=-1)(jax.random.split(jax.random.key(index), MEMBERS))


def _as_pixels(forecasts: tuple[Array | np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    if not all(np.isfinite(frames).all() for frames in forecasts):  # the cast would hide it
        raise RunError("The model's forecast of the image is NaN or infinite.")
    return tuple(np.clip(np.asarray(frames), 0, 255).round().astype(np.uint8) for frames in forecasts)

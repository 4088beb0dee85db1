"""Filters a model's beliefs along real episodes, and forecasts from them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Shaped

from wmplan.core import optional
from wmplan.core.beliefs import aimed, filter_beliefs, imagine_path, predict_path
from wmplan.core.chunks import in_chunks, padded, scan_in_chunks
from wmplan.core.episode import Episode
from wmplan.core.errors import InputError, RunError
from wmplan.core.protocols import Outcome, Params, WorldModel
from wmplan.core.trees import tree_concat, tree_index

_CHUNK = 64  # rows or starts in one call, so that episodes of any length share one compilation
MEMBERS = 8  # sampled forecasts for each start, from which the CRPS is estimated
NO_DECODER = "the model has no decoder"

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
        self._model = model
        self.image = image
        self.decodes = "obs" not in optional.lacks(model)
        self.encode = optional.encode(model)
        self._sample = optional.sample_futures(model)
        self._start = jax.jit(lambda params, goal: aimed(model, params, model.initial(params), goal))
        self._filter = jax.jit(lambda params, belief, rows: filter_beliefs(model, params, belief, *rows))
        self._forecast = jax.jit(jax.vmap(self._forecast_one, (None, 0, 0, 0)))
        self._decode = jax.jit(jax.vmap(model.decode, (None, 0)))
        self._outcomes = jax.jit(jax.vmap(self._outcomes_one, (None, 0, 0)))

    def observations(
        self, params: Params, starts: Sequence[Start], horizon: int
    ) -> tuple[Float[np.ndarray, "n h o"], Float[np.ndarray, "n h o members"]]:
        """Open-loop forecasts under the actions really taken: the mean rollout, and sampled ones."""
        if not self.decodes:
            raise InputError(f"This needs forecasts of observations, and {NO_DECODER}.")
        return self._forecasts(params, starts, horizon, bool(self.image))

    def latents(
        self, params: Params, starts: Sequence[Start], horizon: int
    ) -> tuple[Float[np.ndarray, "n h z"], Float[np.ndarray, "n h z members"]]:
        """As `observations`, in the space of `encode`."""
        return self._forecasts(params, starts, horizon, in_pixels=False)

    def _forecasts(self, params: Params, starts: Sequence[Start], horizon: int, in_pixels: bool) -> Any:
        actions = np.stack([padded(episode.actions[row + 1 :], horizon) for episode, row in starts])
        indices = np.arange(len(starts))
        if sample := self._sample:
            shown = self._as_observed(starts)

            def forecast(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                """There is no mean rollout to ask for, so the mean of the samples takes its place."""
                obs, _ = sample([shown[i] for i in indices], actions[indices], MEMBERS, with_obs=True)
                obs = np.moveaxis(obs, 1, -1)
                return obs.mean(-1), np.broadcast_to(obs, (*obs.shape[:-1], MEMBERS))

            return _in_pixels(forecast, indices) if in_pixels else forecast(indices)
        arguments = partial(self._forecast, params), self._beliefs(params, starts), actions, indices
        return _in_pixels(*arguments) if in_pixels else in_chunks(*arguments, size=_CHUNK)

    def outcomes(self, params: Params, starts: Sequence[Start], plans: Float[np.ndarray, "n h a"]) -> Outcome:
        if self._sample:
            _, outcomes = self._sample(self._as_observed(starts), plans, MEMBERS, with_obs=False)
            return Outcome._make(column.mean(1) for column in outcomes)
        return in_chunks(partial(self._outcomes, params), self._beliefs(params, starts), plans, size=_CHUNK)

    def real_rewards(
        self,
        obs: Shaped[np.ndarray, "rows o"],
        actions: Float[np.ndarray, "rows a"],
        rewards: Float[np.ndarray, " rows"],
    ) -> Float[np.ndarray, " rows"]:
        """What predicted rewards are to match on real rows: objective.reward, or else the env's `rewards`."""
        reward = optional.objective_reward(self._model)
        if not reward or len(obs) <= 1:
            return rewards
        return np.concatenate([rewards[:1], reward(obs[:-1], actions[1:], obs[1:])])

    def reconstruction(self, params: Params, episode: Episode) -> Float[np.ndarray, "rows o"]:
        """Each row as the model decodes it after seeing it."""
        if "posterior" in optional.lacks(self._model):
            return self._observed(episode).rows.obs.astype(np.float32)
        return in_chunks(partial(self._decode, params), self._history(params, episode), size=_CHUNK)

    def _observed(self, episode: Episode) -> Episode:
        """The episode as the model is shown it."""
        return episode

    def _as_observed(self, starts: Sequence[Start]) -> list[Start]:
        episodes = {id(episode): episode for episode, _ in starts}
        observed = {key: self._observed(episode) for key, episode in episodes.items()}
        return [(observed[id(episode)], row) for episode, row in starts]

    def _beliefs(self, params: Params, starts: Sequence[Start]) -> Any:
        """The belief at each start, filtered over the episode's whole past, as the agent's is."""
        beliefs = []
        for _, of_one_episode in groupby(starts, lambda start: id(start[0])):
            episodes, rows = zip(*of_one_episode, strict=True)
            beliefs.append(tree_index(self._history(params, episodes[0]), list(rows)))
        return tree_concat(beliefs)

    def _history(self, params: Params, episode: Episode) -> Any:
        """The belief at each row."""
        rows = episode.actions, self._observed(episode).rows.obs
        start = self._start(params, episode.goal_obs)
        return scan_in_chunks(partial(self._filter, params), start, rows, _CHUNK)

    def _outcomes_one(self, params: Params, belief: Any, plan: Array) -> Outcome:
        return predict_path(self._model, params, imagine_path(self._model, params, belief, plan, None))

    def _forecast_one(self, params: Params, belief: Any, actions: Array, index: Array) -> tuple[Array, Array]:
        def path(key: Array | None) -> Array:
            beliefs = imagine_path(self._model, params, belief, actions, key)
            return jax.vmap(self._model.decode, (None, 0))(params, beliefs)

        return path(None), jax.vmap(path, out_axes=-1)(jax.random.split(jax.random.key(index), MEMBERS))


def _in_pixels(forecast: Callable[..., Any], *arguments: Any) -> Any:
    """Forecasts one start at a time, since images in float32 are large."""

    def as_pixels(frames: Array) -> np.ndarray:
        if not np.isfinite(frames).all():  # the cast would hide it
            raise RunError("The model's forecast of the image is NaN or infinite.")
        return np.clip(np.asarray(frames), 0, 255).round().astype(np.uint8)

    return in_chunks(lambda *chunk: jax.tree.map(as_pixels, forecast(*chunk)), *arguments, size=1)

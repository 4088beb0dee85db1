"""An outside model as `Dynamics`, so that the planners and the axes use it like any other."""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Shaped

from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.protocols import Outcome, Params
from wmplan.models.outside.predictor import Past, Predictor, Request, Results

_MAX_HISTORY_BYTES = 2**26  # for one episode

Shape = tuple[int, ...]


class Belief(NamedTuple):
    history: History
    outcome: Outcome  # of an imagined step. NaN after a real one, of which the model says nothing.


class OutsideModel:
    """Compile a function that uses it with `host_calls.compiler`.

    A plan goes to the model whole. Single steps of `imagine` show it its own forecasts as history.
    """

    runs_on_host = takes_whole_plans = True

    def __init__(self, predictor: Predictor, action_repeat: int, weights_digest: str | None = None) -> None:
        self._predictor = predictor
        self._spec = predictor.spec
        self.weights_digest = weights_digest
        self.sample_futures = predictor.sample
        self.objective_reward = predictor.real_rewards if predictor.code.reward else None
        self._signals = set(predictor.interface.signals) | ({"reward"} if self.objective_reward else set())
        self.lacks = {"reward", "cost", "continues", "gradient", "actor", "posterior"} - self._signals
        self._length = predictor.interface.context or math.ceil(self._spec.max_steps / action_repeat) + 1
        size = self._length * self._spec.obs_size * np.dtype(self._spec.obs_dtype).itemsize
        if size > _MAX_HISTORY_BYTES:
            raise InputError(
                f"A history of {self._length:,} rows takes {size / 1e6:,.0f} MB for each episode. Give the "
                "model the attribute `context`, with the few rows that it reads, or lower env.max_steps."
            )

    def initial(self, params: Params) -> Belief:
        obs = jnp.zeros((self._length, self._spec.obs_size), self._spec.obs_dtype)
        history = History(obs, jnp.zeros((self._length, self._spec.actions.size)), jnp.zeros((), jnp.int32))
        return Belief(history, Outcome._make(jnp.full((), jnp.nan, jnp.float32) for _ in Outcome._fields))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        return self.initial(params)._replace(history=belief.history.append(action, self._stored(obs)))

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        obs, outcome = jax.tree.map(lambda x: x[0], self._ask(params, belief, action[None], key, True))
        return Belief(belief.history.append(action, self._stored(obs)), outcome)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return belief.outcome

    def decode(self, params: Params, belief: Belief) -> Array:
        return belief.history.obs[-1].astype(jnp.float32)

    def follow_plan(self, params: Params, belief: Any, plan: Array, key: Array | None) -> tuple[Any, Outcome]:
        return None, self._ask(params, belief, plan, key, False)[1]

    def imagine_path(self, params: Params, belief: Belief, plan: Array, key: Array | None) -> Belief:
        obs, outcome = self._ask(params, belief, plan, key, True)
        return Belief(History(obs[:, None], plan[:, None], jnp.zeros(len(plan), jnp.int32)), outcome)

    def _stored(self, obs: Array) -> Array:
        is_cast = self._spec.image and obs.dtype != jnp.uint8
        return (obs.clip(0, 255).round() if is_cast else obs).astype(self._spec.obs_dtype)

    def _ask(
        self, params: Params, belief: Belief, plan: Array, key: Array | None, with_obs: bool
    ) -> tuple[Array, Outcome]:
        """The observations [h o], where o is 0 unless `with_obs`, and the outcomes [h]."""
        shapes = {name: jax.ShapeDtypeStruct((len(plan),), jnp.float32) for name in self._signals}
        if with_obs:
            shapes["obs"] = jax.ShapeDtypeStruct((len(plan), self._spec.obs_size), jnp.float32)
        # The model draws its own noise. This only makes each key of a batch a rollout of its own.
        draw = jax.random.bits(key) if key is not None and self._predictor.interface.stochastic else 0
        results = jax.pure_callback(
            partial(self._on_host, shapes), shapes, *belief.history, plan, draw, vmap_method="expand_dims"
        )
        absent = Outcome._make(jnp.full(len(plan), value, jnp.float32) for value in Outcome(jnp.nan))
        outcome = absent._replace(**{name: results[name] for name in self._signals})
        obs = results.get("obs", jnp.zeros((len(plan), 0)))
        return obs, outcome._replace(cost=outcome.cost * params.scales.has_cost)

    def _on_host(self, shapes: dict[str, jax.ShapeDtypeStruct], *arguments: Any) -> Results:
        """Each `vmap` has added a leading axis to the arguments."""
        obs, actions, rows, plans, draws = map(np.asarray, arguments)
        axes = _batch_axes((obs.shape[:-2], actions.shape[:-2], rows.shape), (plans.shape[:-2], draws.shape))
        obs, actions, rows = map(axes.by_episode, (obs, actions, rows))
        plans = axes.by_candidate(plans)
        active = [i for i, count in enumerate(rows.tolist()) if count > 0]
        pasts = [Past(obs[i], actions[i], int(rows[i])) for i in active]
        with_obs = "obs" in shapes
        chosen = plans if len(active) == len(plans) else plans[active]
        # The cast to pixels would hide a forecast that diverged.
        request = Request(with_obs, may_diverge=not (with_obs and self._spec.image))
        diverged_before = self._predictor.diverged
        results = self._predictor.results(pasts, chosen, request)
        if self._predictor.diverged > diverged_before and not with_obs and "reward" in results:
            self._require_a_finite_plan(pasts, chosen, results["reward"])
        if chosen is plans:
            return {name: axes.restored(results[name]) for name in shapes}
        whole = {name: np.zeros(plans.shape[:2] + like.shape, np.float32) for name, like in shapes.items()}
        for name in results.keys() & whole.keys():
            whole[name][active] = results[name]
        return {name: axes.restored(values) for name, values in whole.items()}

    def _require_a_finite_plan(self, pasts: list[Past], plans: np.ndarray, rewards: np.ndarray) -> None:
        """Planners pass over rollouts that diverge. If all do, a strict call names the number at fault."""
        for i in np.flatnonzero(np.isnan(rewards).any(-1).all(-1)):
            if np.isfinite(plans[i]).all():
                self._predictor.predict([pasts[i]], plans[i, None], with_obs=False)


class _BatchAxes(NamedTuple):
    """Sorts the axes of nested `vmap`s into episodes, along which the history varies, and candidates."""

    episodes: Shape  # 1 on an axis of candidates
    batch: Shape
    order: Shape  # the axes of episodes, then those of candidates
    inverse: Shape

    def by_episode(self, array: np.ndarray) -> Shaped[np.ndarray, "b ..."]:
        return _broadcast(array, self.episodes).reshape(-1, *array.shape[len(self.batch) :])

    def by_candidate(self, plans: np.ndarray) -> Float[np.ndarray, "b n h a"]:
        ordered = _broadcast(plans, self.batch).transpose(*self.order, -2, -1)
        return ordered.reshape(math.prod(self.episodes), -1, *plans.shape[-2:])

    def restored(self, result: Float[np.ndarray, "b n ..."]) -> np.ndarray:
        ordered = result.reshape(*(self.batch[axis] for axis in self.order), *result.shape[2:])
        return ordered.transpose(*self.inverse, *range(len(self.batch), ordered.ndim))


@cache
def _batch_axes(of_history: tuple[Shape, ...], others: tuple[Shape, ...]) -> _BatchAxes:
    episodes = np.broadcast_shapes(*of_history)
    order = sorted(range(len(episodes)), key=lambda axis: episodes[axis] == 1)
    inverse = map(order.index, range(len(order)))
    return _BatchAxes(episodes, np.broadcast_shapes(episodes, *others), tuple(order), tuple(inverse))


def _broadcast(array: np.ndarray, batch: Shape) -> np.ndarray:
    is_whole = array.shape[: len(batch)] == batch
    return array if is_whole else np.broadcast_to(array, batch + array.shape[len(batch) :])

"""An outside model as `Dynamics`, so that the planners and the axes use it like any other."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.protocols import Outcome, Params
from wmplan.models.outside.predictor import Past, Prediction, Predictor

_MAX_HISTORY_BYTES = 2**26  # for one episode


class Belief(NamedTuple):
    history: History
    outcome: Outcome  # of an imagined step. NaN after a real one, of which the model says nothing.


class OutsideModel:
    """Compile a function that uses it with `host_calls.compiler`.

    A plan goes to the model whole. Single steps of `imagine` show it its own forecasts as history.
    """

    trained_elsewhere = True

    def __init__(self, predictor: Predictor, action_repeat: int) -> None:
        self.predictor, self._spec, interface = predictor, predictor.spec, predictor.interface
        given = {*interface.signals, *["reward"] * bool(predictor.code.reward)}
        self.lacks = frozenset({"reward", "cost", "continues"} - given)
        self._length = interface.context or math.ceil(self._spec.max_steps / action_repeat) + 1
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

    def follow_plan(self, params: Params, belief: Belief, plan: Array, key: Array | None) -> Outcome:
        return self._ask(params, belief, plan, key, False).outcome

    def imagine_path(self, params: Params, belief: Belief, plan: Array, key: Array | None) -> Belief:
        obs, outcome = self._ask(params, belief, plan, key, True)
        return Belief(History(obs[:, None], plan[:, None], jnp.zeros(len(plan), jnp.int32)), outcome)

    def _stored(self, obs: Array) -> Array:
        is_cast = self._spec.image and obs.dtype != jnp.uint8
        return (obs.clip(0, 255).round() if is_cast else obs).astype(self._spec.obs_dtype)

    def _ask(self, params: Params, belief: Belief, plan: Array, key: Array | None, with_obs: bool) -> Any:
        def floats(*shape: int) -> Any:
            return jax.ShapeDtypeStruct((len(plan), *shape), jnp.float32)

        # The model draws its own noise. This only makes each key of a batch a rollout of its own.
        draw = jax.random.bits(key) if key is not None and self.predictor.interface.stochastic else 0
        shapes = Prediction(
            floats(self._spec.obs_size * with_obs), Outcome._make(floats() for _ in Outcome._fields)
        )
        obs, outcome = jax.pure_callback(
            partial(self._on_host, with_obs), shapes, belief.history, plan, draw, vmap_method="expand_dims"
        )
        return Prediction(obs, outcome._replace(cost=outcome.cost * params.scales.has_cost))

    def _on_host(self, with_obs: bool, history: History, plans: Any, draws: Any) -> Prediction:
        """Each `vmap` has added a leading axis. Those along which the history varies hold episodes."""
        obs, actions, rows, plans = map(np.asarray, (*history, plans))
        episodes = np.broadcast_shapes(obs.shape[:-2], actions.shape[:-2], rows.shape)
        batch = np.broadcast_shapes(episodes, plans.shape[:-2], np.shape(draws))
        order = sorted(range(len(batch)), key=lambda axis: episodes[axis] == 1)  # episodes, then candidates
        count, steps = math.prod(episodes), plans.shape[-2:]

        def by_episode(array: np.ndarray) -> np.ndarray:
            own = array.shape[len(batch) :]
            return np.broadcast_to(array, episodes + own).reshape(count, *own)

        obs, actions, rows = map(by_episode, (obs, actions, rows))
        plans = np.broadcast_to(plans, batch + steps).transpose(*order, -2, -1).reshape(count, -1, *steps)
        active = np.flatnonzero(rows > 0)
        pasts = [Past(obs[i], actions[i], int(rows[i])) for i in active]
        may_diverge = not (with_obs and self._spec.image)  # the cast to pixels would hide it
        prediction = self.predictor.predict(pasts, plans[active], with_obs=with_obs, may_diverge=may_diverge)
        if not with_obs and "reward" not in self.lacks:
            self._require_a_finite_plan(pasts, plans[active], prediction.outcome.reward)

        def restored(array: np.ndarray) -> np.ndarray:
            whole = np.zeros((count, *array.shape[1:]), np.float32)
            whole[active] = array
            whole = whole.reshape(*(batch[axis] for axis in order), *array.shape[2:])
            return np.moveaxis(whole, range(len(order)), order)

        return jax.tree.map(restored, prediction)

    def _require_a_finite_plan(self, pasts: list[Past], plans: np.ndarray, rewards: np.ndarray) -> None:
        """Planners pass over rollouts that diverge. If all do, a strict call names the number at fault."""
        for i in np.flatnonzero(np.isnan(rewards).any(-1).all(-1)):
            if np.isfinite(plans[i]).all():
                self.predictor.predict([pasts[i]], plans[i, None], with_obs=False)

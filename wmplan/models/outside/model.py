"""An outside model as `Dynamics`, so that the planners and the axes use it like any other."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.protocols import Outcome, Params
from wmplan.models.outside import methods
from wmplan.models.outside.batch_axes import by_episode
from wmplan.models.outside.predictor import Past, Predictor, Request, Results

_MAX_HISTORY_BYTES = 2**26  # for one episode


class Belief(NamedTuple):
    history: History
    outcome: Outcome  # of an imagined step. NaN after a real one, of which the model says nothing.
    goal: Any = None  # an observation, in goal reaching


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
        interface = predictor.interface
        has_reward = self.objective_reward or {"distance", "value"} & {*interface.extras}
        self._signals = {*interface.signals, *["reward"] * bool(has_reward)}
        has = {
            *self._signals,
            *interface.extras,
            interface.forecasts,
            *["actor"] * ("propose" in interface.extras),
        }
        self.lacks = {"obs", "reward", "cost", "continues", "value", "gradient", "actor", "posterior"} - has
        self.guide = self if has & {"value", "actor"} else None
        self.encode = self._encode if interface.forecasts == "latent" else None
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
        outcome = Outcome._make(jnp.full((), jnp.nan, jnp.float32) for _ in Outcome._fields)
        return Belief(history, outcome, obs[0] if self._predictor.interface.goals else None)

    def aim(self, params: Params, belief: Belief, goal: Array) -> Belief:
        return belief._replace(goal=self._stored(goal))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        history = belief.history.append(action, self._stored(obs))
        return self.initial(params)._replace(history=history, goal=belief.goal)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        if "obs" in self.lacks:
            raise InputError("This shows the model its own forecasts as history, and it returns no 'obs'.")
        obs, outcome, _ = jax.tree.map(lambda x: x[0], self._ask(params, belief, action[None], key, True))
        return Belief(belief.history.append(action, self._stored(obs)), outcome, belief.goal)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return belief.outcome

    def decode(self, params: Params, belief: Belief) -> Array:
        return belief.history.obs[-1].astype(jnp.float32)

    def follow_plan(self, params: Params, belief: Any, plan: Array, key: Array | None) -> tuple[Any, Outcome]:
        _, outcome, values = self._ask(params, belief, plan, key, False)
        return values[-1], outcome

    def belief_value(self, params: Params, belief: Array) -> Array:
        """`follow_plan` gives the value itself in place of its last belief."""
        return belief

    def plan(self, params: Params, belief: Belief, steps: int, key: Array | None) -> Float[Array, "steps a"]:
        """From `propose`, which draws its own noise. Keys that are mapped over share one call."""
        blank = jnp.zeros((steps, self._spec.actions.size))
        draw = 0 if key is None else jax.random.bits(key)
        arguments = belief.history, belief.goal, blank, draw
        return jax.pure_callback(self._proposed, blank, *arguments, vmap_method="expand_dims")

    def _encode(self, params: Params, obs: np.ndarray) -> np.ndarray:
        return methods.encode(self._predictor, obs)

    def imagine_path(self, params: Params, belief: Belief, plan: Array, key: Array | None) -> Belief:
        obs, outcome, _ = self._ask(params, belief, plan, key, True)
        return Belief(History(obs[:, None], plan[:, None], jnp.zeros(len(plan), jnp.int32)), outcome)

    def _stored(self, obs: Array) -> Array:
        is_cast = self._spec.image and obs.dtype != jnp.uint8
        return (obs.clip(0, 255).round() if is_cast else obs).astype(self._spec.obs_dtype)

    def _ask(
        self, params: Params, belief: Belief, plan: Array, key: Array | None, with_obs: bool
    ) -> tuple[Array, Outcome, Array]:
        """The observations [h o], where o is 0 unless `with_obs`, the outcomes [h] and the values [h]."""
        names = self._signals | ({"value"} - self.lacks)
        shapes = {name: jax.ShapeDtypeStruct((len(plan),), jnp.float32) for name in names}
        if with_obs:
            shapes["obs"] = jax.ShapeDtypeStruct(
                (len(plan), self._predictor.interface.forecast_size), jnp.float32
            )
        # The model draws its own noise. This only makes each key of a batch a rollout of its own.
        draw = jax.random.bits(key) if key is not None and self._predictor.interface.stochastic else 0
        results = jax.pure_callback(
            partial(self._on_host, shapes),
            shapes,
            belief.history,
            belief.goal,
            plan,
            draw,
            vmap_method="expand_dims",
        )
        absent = Outcome._make(jnp.full(len(plan), value, jnp.float32) for value in Outcome(jnp.nan))
        outcome = absent._replace(**{name: results[name] for name in self._signals})
        obs = results.get("obs", jnp.zeros((len(plan), 0)))
        values = results.get("value", jnp.zeros(len(plan)))
        return obs, outcome._replace(cost=outcome.cost * params.scales.has_cost), values

    def _proposed(self, *arguments: Any) -> np.ndarray:
        axes, active, pasts, blank = by_episode(*arguments)
        plans = np.zeros(blank.shape, np.float32)
        plans[active] = methods.propose(self._predictor, pasts, *blank.shape[1:3])
        return axes.restored(plans)

    def _on_host(self, shapes: dict[str, jax.ShapeDtypeStruct], *arguments: Any) -> Results:
        axes, active, pasts, plans = by_episode(*arguments)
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

"""Gradient updates, many to a compiled call."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from wmplan.agents.critic import Critic
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Scales, WorldModel

_MAX_GRADIENT_NORM = 10.0
_WARM_UP_UPDATES = 50


def initial_weights(model: WorldModel, critic: Critic | None, key: Array) -> dict[str, Any]:
    return {"model": model.init(key)} | (
        {"critic": critic.init(jax.random.fold_in(key, 1))} if critic else {}
    )


def as_params(weights: dict[str, Any], scales: Scales) -> Params:
    return Params(weights["model"], scales, weights.get("critic"))


class LearnerState(NamedTuple):
    weights: Any
    # Agents act on this running average. It removes the optimiser's jitter as a decaying learning
    # rate would, but does not depend on the budget, so a run can be extended.
    average: Any
    optimiser: Any
    updates: Array


class Learner:
    def __init__(
        self, model: WorldModel, critic: Critic | None, learning_rate: float, average_over: int
    ) -> None:
        self._model, self._critic, self._average_over = model, critic, average_over
        schedule = optax.linear_schedule(learning_rate / 10, learning_rate, _WARM_UP_UPDATES)
        clip = optax.clip_by_global_norm(_MAX_GRADIENT_NORM)
        adam = optax.flatten(optax.chain(clip, optax.adam(schedule, b2=0.99)))
        # Apart, so that a large gradient of the critic's cannot shrink the model's.
        parts = ["model", "critic"] if critic else ["model"]
        self._optimiser = optax.partition(dict.fromkeys(parts, adam), lambda w: {part: part for part in w})
        self.init = jax.jit(self._init)
        self.update = jax.jit(self._update)

    def _init(self, key: Array) -> LearnerState:
        weights = initial_weights(self._model, self._critic, key)
        return LearnerState(weights, weights, self._optimiser.init(weights), jnp.zeros((), jnp.int32))

    def _update(
        self, state: LearnerState, scales: Scales, batches: Batch, key: Array
    ) -> tuple[LearnerState, dict[str, Array]]:
        """One update for each entry along the first axis of `batches`; returns each one's loss terms."""

        def total(weights: Any, average: Any, batch: Batch, key: Array) -> tuple[Array, dict[str, Array]]:
            params = as_params(weights, scales)
            terms = self._model.loss(params, batch, key)
            if self._critic:
                terms["value"] = self._critic.loss(params, as_params(average, scales), batch)
            return jnp.stack(list(terms.values())).sum(), terms

        def step(state: LearnerState, batch: Batch) -> tuple[LearnerState, dict[str, Array]]:
            step_key = jax.random.fold_in(key, state.updates)
            gradient, terms = jax.grad(total, has_aux=True)(state.weights, state.average, batch, step_key)
            change, optimiser = self._optimiser.update(gradient, state.optimiser)
            weights = optax.apply_updates(state.weights, change)
            rate = jnp.maximum(1 / self._average_over, 10 / (state.updates + 10))  # forgets the start quickly
            average = optax.incremental_update(weights, state.average, rate)
            return LearnerState(weights, average, optimiser, state.updates + 1), terms

        return jax.lax.scan(step, state, batches)

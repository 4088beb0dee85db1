"""Gradient updates, many to a compiled call."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.critic import Critic
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Scales, Weights, WorldModel
from wmplan.training.imagination import Imagination, Running
from wmplan.training.optimisers import OPTIMISERS


def initial_weights(
    model: WorldModel, critic: Critic | None, key: Array, actor: ActorCritic | None = None
) -> Weights:
    weights = {"model": model.init(key)}
    if critic:
        weights["critic"] = critic.init(jax.random.fold_in(key, 1))
    return weights | (actor.init(jax.random.fold_in(key, 2)) if actor else {})


def as_params(weights: Weights, scales: Scales) -> Params:
    return Params(weights["model"], scales, *(weights.get(part) for part in ("critic", "actor", "value")))


def _joined(terms: dict[str, Array], added: dict[str, Array]) -> dict[str, Array]:
    """A model's term whose name clashes with an added one gets a prefix, so that it stays in the sum."""
    return {f"model_{name}" if name in added else name: term for name, term in terms.items()} | added


class LearnerState(NamedTuple):
    weights: Any
    # Agents act on this running average. It removes the optimiser's jitter as a decaying learning
    # rate would, but does not depend on the budget, so a run can be extended.
    average: Any
    optimiser: Any
    updates: Array
    running: Running | None = None


class Learner:
    def __init__(
        self,
        model: WorldModel,
        critic: Critic | None,
        learning_rate: float,
        average_over: int,
        imagination: Imagination | None = None,
        optimiser: str = "adam",
        warm_up: int = 50,
    ) -> None:
        self._model, self._critic, self._average_over = model, critic, average_over
        self._imagination = imagination
        rates = {"model": learning_rate} | ({"critic": learning_rate} if critic else {})
        if imagination:
            rates |= dict.fromkeys(
                ["actor", "value"], imagination.agent.config.learning_rate or learning_rate
            )
        # Each part has its own optimiser, so clipping the critic's gradient cannot shrink the model's.
        parts = {part: OPTIMISERS[optimiser](rate, warm_up) for part, rate in rates.items()}
        self._optimiser = optax.partition(parts, lambda weights: {part: part for part in weights})
        self.init = jax.jit(self._init)
        self.update = jax.jit(self._update)

    def _init(self, key: Array) -> LearnerState:
        imagination = self._imagination
        weights = initial_weights(self._model, self._critic, key, imagination.agent if imagination else None)
        running = imagination.initial(weights) if imagination else None
        return LearnerState(
            weights, weights, self._optimiser.init(weights), jnp.zeros((), jnp.int32), running
        )

    def _update(
        self, state: LearnerState, scales: Scales, batches: Batch, key: Array
    ) -> tuple[LearnerState, dict[str, Array]]:
        """One update for each entry along the first axis of `batches`; returns each one's loss terms."""

        def total(weights: Any, state: LearnerState, batch: Batch, key: Array) -> tuple[Array, Any]:
            params, running = as_params(weights, scales), state.running
            if self._imagination and running:
                model_key, rollout_key = jax.random.split(key)
                terms, beliefs = self._imagination.agent.model.loss_and_beliefs(params, batch, model_key)
                behaviour, running = self._imagination.loss(params, running, beliefs, batch, rollout_key)
                terms = _joined(terms, behaviour)
            else:
                terms = self._model.loss(params, batch, key)
            if self._critic:
                critic = self._critic.loss(params, as_params(state.average, scales), batch)
                terms = _joined(terms, {"critic": critic})
            return jnp.stack(list(terms.values())).sum(), (terms, running)

        def step(state: LearnerState, batch: Batch) -> tuple[LearnerState, dict[str, Array]]:
            step_key = jax.random.fold_in(key, state.updates)
            gradient, (terms, running) = jax.grad(total, has_aux=True)(state.weights, state, batch, step_key)
            change, optimiser = self._optimiser.update(gradient, state.optimiser, state.weights)
            weights = optax.apply_updates(state.weights, change)
            rate = jnp.maximum(1 / self._average_over, 10 / (state.updates + 10))  # forgets the start quickly
            average = optax.incremental_update(weights, state.average, rate)
            return LearnerState(weights, average, optimiser, state.updates + 1, running), terms

        return jax.lax.scan(step, state, batches)

"""Gradient updates, many to a compiled call."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.critic import Critic
from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Scales, Weights, WorldModel
from wmplan.training.imagination import Imagination, Running
from wmplan.training.optimisers import OPTIMISERS, laprop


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


class Found(NamedTuple):
    """What a loss works out besides its sum."""

    terms: dict[str, Array]
    running: Running | None
    beliefs: Any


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
        make = OPTIMISERS[optimiser]
        if make is laprop and imagination:
            make = partial(laprop, has_spread=imagination.agent.has_spread)
        parts = {part: make(rate, warm_up) for part, rate in rates.items()}
        self._optimiser = optax.partition(parts, lambda weights: {part: part for part in weights})
        self.encoder = optional.frozen_encoder(model)
        self.encode = jax.jit(self.encoder.encode) if self.encoder else None
        self.init = jax.jit(self._init)
        self.update = jax.jit(self._update)
        self.update_from = jax.jit(self._update_from)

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
        return self._update_from(state, scales, None, batches, key)[:2]

    def _update_from(
        self, state: LearnerState, scales: Scales, starts: Any, batches: Batch, key: Array
    ) -> tuple[LearnerState, dict[str, Array], Any]:
        """As `update`, for windows that follow the beliefs `starts` [n b size], or None.

        With `starts`, it also returns the beliefs [n t b size] that each update found.
        """

        def step(state: LearnerState, inputs: tuple[Any, Batch]) -> tuple[LearnerState, Any]:
            step_key = jax.random.fold_in(key, state.updates)
            gradient, found = jax.grad(self.loss, has_aux=True)(
                state.weights, state, scales, *inputs, step_key
            )
            change, optimiser = self._optimiser.update(gradient, state.optimiser, state.weights)
            weights = optax.apply_updates(state.weights, change)
            rate = jnp.maximum(1 / self._average_over, 10 / (state.updates + 10))  # forgets the start quickly
            average = (
                optax.incremental_update(weights, state.average, rate) if self._average_over > 1 else weights
            )
            state = LearnerState(weights, average, optimiser, state.updates + 1, found.running)
            return state, (found.terms, None if starts is None else found.beliefs)

        state, (terms, beliefs) = jax.lax.scan(step, state, (starts, batches))
        return state, terms, beliefs

    def loss(
        self, weights: Weights, state: LearnerState, scales: Scales, start: Any, batch: Batch, key: Array
    ) -> tuple[Array, Found]:
        """What one update minimises."""
        params, running, imagination = as_params(weights, scales), state.running, self._imagination
        model_key, rollout_key = jax.random.split(key) if imagination else (key, key)
        if start is not None and (loss_from := optional.loss_from(self._model)):
            terms, beliefs = loss_from(params, start, batch, model_key)
        elif imagination:
            terms, beliefs = imagination.agent.model.loss_and_beliefs(params, batch, model_key)
        else:
            terms, beliefs = self._model.loss(params, batch, model_key), None
        if imagination and running:
            behaviour, running = imagination.loss(params, running, beliefs, batch, rollout_key)
            terms = _joined(terms, behaviour)
        if self._critic:
            critic = self._critic.loss(params, as_params(state.average, scales), batch)
            terms = _joined(terms, {"critic": critic})
        return jnp.stack(list(terms.values())).sum(), Found(terms, running, beliefs)

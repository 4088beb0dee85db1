"""Gradient updates, many to a compiled call."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.critic import Critic
from wmplan.core import optional
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Scales, Weights, WorldModel
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.training.actor_losses import Running
from wmplan.training.imagination import Imagination
from wmplan.training.optimisers import adam, laprop
from wmplan.training.q_learning import QLearning

_ENCODED_AT_ONCE = 16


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
        actor_loss: Imagination | QLearning | None = None,
        optimiser: Literal["adam", "laprop"] = "adam",
        warm_up: int = 50,
    ) -> None:
        self._model = model
        self._critic = critic
        self._average_over = average_over
        self._actor_loss = actor_loss
        self._actor = actor = actor_loss.agent if actor_loss else None
        rates = {"model": learning_rate} | ({"critic": learning_rate} if critic else {})
        if actor:
            rates |= dict.fromkeys(["actor", "value"], actor.config.learning_rate or learning_rate)
        make = adam if optimiser == "adam" else partial(laprop, has_spread=bool(actor and actor.has_spread))
        # Each part has its own optimiser, so clipping the critic's gradient cannot shrink the model's.
        parts = {part: make(rate, warm_up) for part, rate in rates.items()}
        self._optimiser = optax.partition(parts, lambda weights: {part: part for part in weights})
        self._encoder = optional.frozen_encoder(model)
        self.encode = jax.jit(self._encoder.encode) if self._encoder else None
        self.init = jax.jit(self._init)
        self.update = jax.jit(self._update)

    def _init(self, key: Array) -> LearnerState:
        weights = initial_weights(self._model, self._critic, key, self._actor)
        running = Running(weights["value"], jnp.zeros(2)) if self._actor else None
        updates = jnp.zeros((), jnp.int32)
        return LearnerState(weights, weights, self._optimiser.init(weights), updates, running)

    def param_shapes(self, spec: Spec) -> Params:
        weights = jax.eval_shape(self.init, jax.random.key(0)).weights
        return as_params(weights, Moments.empty(spec.obs_size).scales())

    def fit_encoder(self, state: LearnerState, rows: Batch) -> LearnerState:
        """A frozen encoder is fitted once, to the first rows that are collected."""
        if not self._encoder:
            return state
        model = state.weights["model"] | {"encoder": self._encoder.fit(rows.obs, rows.first)}
        weights = jax.device_put(state.weights | {"model": model})
        return state._replace(weights=weights, average=weights)

    def encoded(self, state: LearnerState, rows: Batch) -> Batch:
        if not self.encode:
            return rows
        encode = partial(self.encode, state.weights["model"]["encoder"])
        return rows._replace(obs=in_chunks(encode, rows.obs, size=_ENCODED_AT_ONCE))

    def _update(
        self, state: LearnerState, scales: Scales, batches: Batch, key: Array, starts: Any = None
    ) -> tuple[LearnerState, dict[str, Array], Any]:
        """One update for each entry along the first axis of `batches`. Returns each one's loss terms too.

        Given the beliefs `starts` [n b size] before the windows, it also returns those found [n t b size].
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
        params = as_params(weights, scales)
        running = state.running
        model_key, actor_key = jax.random.split(key) if self._actor else (key, key)
        if start is not None and (loss_from := optional.loss_from(self._model)):
            terms, beliefs = loss_from(params, start, batch, model_key)
        elif self._actor:
            terms, beliefs = self._actor.model.loss_and_beliefs(params, batch, model_key)
        else:
            terms, beliefs = self._model.loss(params, batch, model_key), None
        if (actor_loss := self._actor_loss) and running:
            if isinstance(actor_loss, QLearning):
                actor_loss = replace(actor_loss, updates=state.updates)
            length = len(jax.tree.leaves(beliefs)[0])
            believed = Batch._make(column[:, -length:] for column in batch)
            behaviour, running = actor_loss.loss(params, running, beliefs, believed, actor_key)
            terms = _joined(terms, behaviour)
        if self._critic:
            critic = self._critic.loss(params, as_params(state.average, scales), batch)
            terms = _joined(terms, {"critic": critic})
        return jnp.stack(list(terms.values())).sum(), Found(terms, running, beliefs)

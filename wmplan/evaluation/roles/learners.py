"""The small networks that the roles train: a policy, an inverse model and a judge of success."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from wmplan.agents.random import Random
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params, Scales
from wmplan.core.spec import Spec
from wmplan.models.heads import normalise
from wmplan.nn.layers import Mlp, Network

_HIDDEN, _BATCH, _PER_CALL, _POOLED = [96, 96], 128, 100, 16


def view(spec: Spec, scales: Scales, obs: Any) -> Float[Array, "*n size"]:
    """What the small networks read of an observation. An image is pooled to 16 x 16."""
    if not spec.image:
        return normalise(scales, obs)
    side, centred = spec.image[0] // _POOLED, (obs - scales.obs_mean) / 64
    return (
        centred.reshape(*obs.shape[:-1], _POOLED, side, _POOLED, side, 3)
        .mean((-2, -4))
        .reshape(*obs.shape[:-1], -1)
    )


def view_size(spec: Spec) -> int:
    return 3 * _POOLED**2 if spec.image else spec.obs_size


class Regression:
    """Every fit takes the same number of updates from the same start, whatever the amount of data."""

    def __init__(self, inputs: int, outputs: int, updates: int) -> None:
        self._network, self._calls = (
            Network(lambda rngs: Mlp(inputs, _HIDDEN, outputs, rngs)),
            -(-updates // _PER_CALL),
        )
        rate = optax.cosine_decay_schedule(5e-3, self._calls * _PER_CALL)
        self._optimiser = optax.adamw(rate, weight_decay=0.1)
        self._init, self._updates = jax.jit(self._network.init), jax.jit(self._update_often)

    def __call__(self, weights: Any, x: Array) -> Array:
        return self._network.bind(weights)(x)

    def _update_often(self, state: Any, batches: tuple[Array, Array]) -> Any:
        def step(state: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
            weights, optimiser = state
            gradient = jax.grad(lambda w: ((self(w, batch[0]) - batch[1]) ** 2).mean())(weights)
            change, optimiser = self._optimiser.update(gradient, optimiser, weights)
            return (optax.apply_updates(weights, change), optimiser), None

        return jax.lax.scan(step, state, batches)[0]

    def fit(self, x: np.ndarray, y: np.ndarray, seed: int) -> Any:
        weights, rng = self._init(jax.random.key(seed)), np.random.default_rng(seed)
        state = weights, self._optimiser.init(weights)
        for _ in range(self._calls):
            rows = rng.integers(len(x), size=(_PER_CALL, _BATCH))
            state = self._updates(state, (np.float32(x[rows]), np.float32(y[rows])))
        return state[0]


class PolicyWeights(NamedTuple):
    """The weights of a `Clone`."""

    network: Any
    lapses: Any = np.float32(0)  # the share of steps at which it acts at random


@dataclass(frozen=True)
class Clone:
    """A policy that is cloned from trajectories. It reads a state, or an image and its last change."""

    spec: Spec
    network: Regression
    sees_state: bool = False

    @classmethod
    def of(cls, spec: Spec, updates: int) -> "Clone":
        return cls(spec, Regression((1 + bool(spec.image)) * view_size(spec), spec.actions.size, updates))

    def _inputs(self, now: Any, before: Any, xp: Any) -> Any:
        """A state is read alone: with its change, a clone learns to repeat its last action."""
        return xp.concatenate([now, now - before], -1) if self.spec.image else now

    def learn(self, scales: Scales, episodes: Sequence[Episode], seed: int) -> PolicyWeights:
        seen = viewed(self.spec, scales, episodes)
        x = np.concatenate([self._inputs(rows, np.r_[rows[:1], rows[:-1]], np)[:-1] for rows in seen])
        return PolicyWeights(
            self.network.fit(x, np.concatenate([episode.actions[1:] for episode in episodes]), seed)
        )

    def initial(self, params: Params) -> tuple[Array, Array]:
        return jnp.full(view_size(self.spec), jnp.nan), Random(self.spec.actions).initial(params)

    def act(self, params: Params, carry: Any, obs: Array, key: Array) -> tuple[Any, Array]:
        (before, wandering), now = carry, view(self.spec, params.scales, obs)
        wander_key, lapse_key = jax.random.split(key)
        wandering, _ = Random(self.spec.actions, 0.6).act(params, wandering, obs, wander_key)
        chosen = self.network(
            params.weights.network, self._inputs(now, jnp.where(jnp.isnan(before), now, before), jnp)
        )
        lapse = jax.random.uniform(lapse_key) < params.weights.lapses
        return (now, wandering), self.spec.actions.canonical(jnp.where(lapse, wandering, chosen))[None]


def viewed(spec: Spec, scales: Scales, episodes: Sequence[Episode]) -> list[np.ndarray]:
    """Each episode's rows."""
    rows = np.concatenate([episode.rows.obs for episode in episodes])
    seen = in_chunks(lambda obs: view(spec, scales, obs), rows, size=256)
    return np.split(seen, np.cumsum([len(episode.actions) for episode in episodes])[:-1])

"""The small networks that the roles train: a policy, an inverse dynamics model and a success classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from wmplan.agents.random import HOLD, Random
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params, Scales
from wmplan.core.spec import Spec
from wmplan.evaluation.roles import image_moments
from wmplan.models.heads import normalise
from wmplan.nn.layers import Mlp, Network

_HIDDEN, _BATCH, _UPDATES_PER_CALL = [96, 96], 128, 100

Weights = dict[str, Any]
_TrainState = tuple[Any, optax.OptState]  # the weights, and the optimiser's state
_Carry = tuple[Array, Array]  # the last step's features, and the last random action


def features(spec: Spec, scales: Scales, obs: Any) -> Float[Array, "*n size"]:
    """The input of the small networks: a normalised observation, or the moments of an image."""
    if not spec.image:
        return normalise(scales, obs)
    difference = ((obs - scales.obs_mean) / 64).reshape(*obs.shape[:-1], *spec.image)
    return image_moments.image_moments(difference)


def feature_size(spec: Spec) -> int:
    return image_moments.SIZE if spec.image else spec.obs_size


def episode_features(spec: Spec, scales: Scales, episodes: Sequence[Episode]) -> list[np.ndarray]:
    """An array [rows size] for each episode."""
    obs = np.concatenate([episode.rows.obs for episode in episodes])
    rows = in_chunks(lambda chunk: features(spec, scales, chunk), obs, size=256)
    return np.split(rows, np.cumsum([len(episode.actions) for episode in episodes])[:-1])


class Regression:
    """An MLP fitted by least squares. The number of updates does not depend on the amount of data."""

    def __init__(self, inputs: int, outputs: int, updates: int) -> None:
        self._network = Network(lambda rngs: Mlp(inputs, _HIDDEN, outputs, rngs))
        self._calls = -(-updates // _UPDATES_PER_CALL)
        rate = optax.cosine_decay_schedule(5e-3, self._calls * _UPDATES_PER_CALL)
        self._optimiser = optax.adamw(rate, weight_decay=0.1)
        self._init, self._update = jax.jit(self._network.init), jax.jit(self._update_on_batches)

    def __call__(self, weights: Weights, x: Array) -> Array:
        return self._network.bind(weights)(x)

    def _update_on_batches(self, state: _TrainState, batches: tuple[Array, Array]) -> _TrainState:
        def step(state: _TrainState, batch: tuple[Array, Array]) -> tuple[_TrainState, None]:
            weights, optimiser = state
            gradient = jax.grad(lambda w: ((self(w, batch[0]) - batch[1]) ** 2).mean())(weights)
            change, optimiser = self._optimiser.update(gradient, optimiser, weights)
            return (optax.apply_updates(weights, change), optimiser), None

        return jax.lax.scan(step, state, batches)[0]

    def fit(self, x: np.ndarray, y: np.ndarray, seed: int) -> Weights:
        weights, rng = self._init(jax.random.key(seed)), np.random.default_rng(seed)
        state = weights, self._optimiser.init(weights)
        for _ in range(self._calls):
            rows = rng.integers(len(x), size=(_UPDATES_PER_CALL, _BATCH))
            state = self._update(state, (np.float32(x[rows]), np.float32(y[rows])))
        return state[0]


class PolicyWeights(NamedTuple):
    """The parameters of a `ClonedPolicy`."""

    network: Weights
    epsilon: np.float32 = np.float32(0)  # the chance of a random action at each step


@dataclass(frozen=True)
class ClonedPolicy:
    """A policy trained by behaviour cloning. It reads a state, or an image and its last change."""

    spec: Spec
    network: Regression
    sees_state: bool = False

    @classmethod
    def of(cls, spec: Spec, updates: int) -> "ClonedPolicy":
        return cls(spec, Regression((1 + bool(spec.image)) * feature_size(spec), spec.actions.size, updates))

    def _inputs(self, now: Any, before: Any, xp: ModuleType) -> Any:
        """A state's change is left out, since with it the policy learns to repeat its last action."""
        return xp.concatenate([now, now - before], -1) if self.spec.image else now

    def fit(self, scales: Scales, episodes: Sequence[Episode], seed: int) -> PolicyWeights:
        by_episode = episode_features(self.spec, scales, episodes)
        x = np.concatenate([self._inputs(rows, np.r_[rows[:1], rows[:-1]], np)[:-1] for rows in by_episode])
        actions = np.concatenate([episode.actions[1:] for episode in episodes])
        return PolicyWeights(self.network.fit(x, actions, seed))

    def initial(self, params: Params) -> _Carry:
        return jnp.full(feature_size(self.spec), jnp.nan), Random(self.spec.actions).initial(params)

    def act(self, params: Params, carry: _Carry, obs: Array, key: Array) -> tuple[_Carry, Array]:
        (before, random_action), now = carry, features(self.spec, params.scales, obs)
        action_key, epsilon_key = jax.random.split(key)
        random_action, _ = Random(self.spec.actions, HOLD).act(params, random_action, obs, action_key)
        inputs = self._inputs(now, jnp.where(jnp.isnan(before), now, before), jnp)
        action = self.network(params.weights.network, inputs)
        is_random = jax.random.uniform(epsilon_key) < params.weights.epsilon
        action = self.spec.actions.canonical(jnp.where(is_random, random_action, action))
        return (now, random_action), action[None]

"""One recurrent model for control and for collisions.

Its latent is trained to predict its successor, the reward and a critic's value, as in TD-MPC2 (Hansen et
al., 2024). The same trunk carries a forecast of the observation, which keeps long rollouts in place, and
along which learned obstacles are tested.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, Whole
from wmplan.core.protocols import Outcome, Params, Scales, Weights
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads
from wmplan.models.base import NetworkModel
from wmplan.models.latent.layers import REWARDS, FreeStep, Layers
from wmplan.models.obstacles import step_weights
from wmplan.nn.layers import Network
from wmplan.nn.simplices import GROUP, simplices

# These small parts are stored divided by the factor, which multiplies their learning rate by it.
_FAST_PARTS = ("contacts", "gates", "linear")
_FAST_FACTOR = 8.0
_VALUE_GRADIENT = 0.05  # the share of a critic's gradient that reaches the model
_LOSS_SCALE = 0.1  # beside the critic's loss
_CONSISTENCY_WEIGHT = 200
_OBSERVATION_WEIGHT = 5
_SPARSITY_WEIGHT = 0.01


class Belief(NamedTuple):
    obs: Float[Array, "*n o"]  # normalised
    memory: Float[Array, "*n memory"]
    latent: Float[Array, "*n latent"]
    expected: Float[Array, "*n latent"]  # what the dynamics predicted for `latent`
    outputs: Float[Array, "*n 5"]  # the heads, for the step that led here


def _scaled(weights: Weights, factor: float) -> Weights:
    fast = {part: weights[part] for part in _FAST_PARTS if part in weights}
    return weights | jax.tree.map(lambda x: factor * x, fast)


@dataclass
class Latent(NetworkModel[Layers]):
    """Recurrent latents for reward and value, with forecasts of observations and collisions."""

    spec: Spec
    latent: Annotated[int, Meta(ge=GROUP, multiple_of=GROUP)] = 128
    hidden: Count = 192
    memory: Whole = 0  # of past observations and actions
    regions: Whole = 0  # shapes for obstacles; without any, the trunk predicts collisions

    def __post_init__(self) -> None:
        if self.spec.image:
            raise InputError("The model 'latent' reads states. From pixels, use the experiment `pixels`.")
        sizes = self.latent, self.hidden, self.memory, self.regions
        self._network = Network(lambda rngs: Layers(self.spec, *sizes, rngs))

    @property
    def feature_size(self) -> int:
        return self.latent

    def init(self, key: Array) -> Any:
        return _scaled(super().init(key), 1 / _FAST_FACTOR)

    def _layers(self, params: Params) -> Layers:
        return self._network.bind(_scaled(params.weights, _FAST_FACTOR))

    def initial(self, params: Params) -> Belief:
        """The observation is NaN until there has been one."""
        sizes = self.memory, self.latent, self.latent, heads.SIZE
        return Belief(jnp.full(self.spec.obs_size, jnp.nan), *map(jnp.zeros, sizes))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        obs = heads.normalise(params.scales, obs)
        first = jnp.isnan(belief.obs[0])
        arrived = self.imagine(params, belief._replace(obs=jnp.where(first, obs, belief.obs)), action, None)
        memory = jnp.where(first, 0, arrived.memory)
        latent = self._layers(params).encode(params.scales, obs, memory)
        return arrived._replace(obs=obs, memory=memory, latent=latent)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        """A step collides if that is likelier than not, or with a key, by chance."""
        layers = self._layers(params)
        scales = params.scales
        step = layers.free_step(scales, belief.obs, belief.memory, belief.latent, action)
        threshold = 0.5 if key is None else jax.random.uniform(key, (*action.shape[:-1], 1))
        change, outputs = layers.with_contact(scales, belief.obs, step, action, threshold)
        obs = (belief.obs + heads.typical_change(scales) * change).clip(-heads.OBS_LIMIT, heads.OBS_LIMIT)
        memory = layers.remember(belief.memory, belief.obs, action)
        return Belief(obs, memory, step.latent, step.latent, outputs)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, belief.outputs)

    def decode(self, params: Params, belief: Belief) -> Array:
        return heads.denormalise(params.scales, belief.obs)

    def features(self, params: Params, belief: Belief) -> Array:
        return simplices(belief.latent)

    def critic_features(self, params: Params, belief: Belief) -> Array:
        return optax.scale_gradient(simplices(belief.expected), _VALUE_GRADIENT)

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        layers = self._layers(params)
        scales = params.scales
        rows = batch.time_first()
        later = Batch._make(column[1:] for column in rows)
        obs = heads.normalise(scales, rows.obs)
        memories = self._memories(layers, obs, later)
        latents = layers.encode(scales, obs, memories)
        collided = (later.cost > 0) & bool(self.regions)
        starts, steps = _rollouts(layers, scales, (obs, memories, latents), later, later.first | collided)
        # The flag says which steps collided, so contacts never blur the free dynamics.
        threshold = jnp.where(collided, -jnp.inf, jnp.inf)[..., None]
        change, outputs = layers.with_contact(scales, starts, steps, later.action, threshold)

        losses = heads.losses(scales, outputs, later)
        is_ordinary = (later.continues > 0) & ~collided
        unusual_reward = jnp.sqrt(losses["reward"] + 1) - 1  # a rare large error must not dominate
        losses["reward"] = jnp.where(is_ordinary, REWARDS.loss(steps.rewards, later.reward), unusual_reward)
        unit = heads.typical_change(scales)
        missed = change - (obs[1:] - starts) / jnp.where(unit > 0, unit, 1)
        losses["observation"] = _OBSERVATION_WEIGHT * heads.soft_abs(missed).mean(-1)
        drift = simplices(steps.latent) - simplices(stop_gradient(latents[1:]))
        losses["consistency"] = _CONSISTENCY_WEIGHT * (drift**2).mean(-1)

        weight = step_weights(rows)
        terms = {name: heads.masked_mean(loss, weight) for name, loss in losses.items()}
        if layers.contacts:
            terms["sparsity"] = _SPARSITY_WEIGHT * (weight * later.cost).mean() * layers.contacts.input_norm()
        expected = jnp.concatenate([latents[:1], steps.latent])
        outputs = jnp.concatenate([jnp.zeros_like(outputs[:1]), outputs])
        beliefs = Belief(obs, memories, latents, expected, outputs)
        return {name: _LOSS_SCALE * term for name, term in terms.items()}, beliefs

    def _memories(self, layers: Layers, obs: Array, later: Batch) -> Float[Array, "t b memory"]:
        def step(memory: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            obs, action, first = row
            memory = jnp.where(first[:, None], 0, layers.remember(memory, obs, action))
            return memory, memory

        blank = jnp.zeros((obs.shape[1], self.memory))
        memories = jax.lax.scan(step, blank, (obs[:-1], later.action, later.first), unroll=4)[1]
        return jnp.concatenate([blank[None], memories])


def _rollouts(
    layers: Layers, scales: Scales, real: tuple[Array, Array, Array], later: Batch, anew: Array
) -> tuple[Float[Array, "t-1 b o"], FreeStep]:
    """Open loop from each window's first row, and again from the `real` row wherever `anew` is true.

    `real` holds the observations, memories and latents. Returns the observation before each step too.
    """

    def step(now: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[Any, tuple[Array, FreeStep]]:
        obs, latent = now
        memory, action, is_anew, real_obs, real_latent = row
        free = layers.free_step(scales, obs, memory, latent, action)
        forecast = stop_gradient(obs + heads.typical_change(scales) * free.change)
        arrival, latent = select(is_anew[:, None], (real_obs, real_latent), (forecast, free.latent))
        return (arrival, latent), (obs, free._replace(latent=latent))

    obs, memories, latents = real
    inputs = memories[:-1], later.action, anew, obs[1:], latents[1:]
    return jax.lax.scan(step, (obs[0], latents[0]), inputs, unroll=4)[1]

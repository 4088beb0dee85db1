"""One recurrent model for control and for collisions.

Its state is the observation, or a forecast of it, and a learned latent that remembers what the
observation does not show. Each forecast step may be tested against learned obstacles.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, Whole
from wmplan.core.protocols import Outcome, Params, Weights
from wmplan.core.spec import Spec
from wmplan.models import heads
from wmplan.models.base import NetworkModel
from wmplan.models.latent import losses
from wmplan.models.latent.layers import Layers, after, change_between, either, feature_size
from wmplan.nn.layers import Network

# These small parts are stored divided by the factor, which multiplies their learning rate by it.
_FAST_PARTS = ("contacts", "gates", "linear")
_FAST_FACTOR = 8.0
_LAST_ROWS = 4  # of a window, which an actor and a critic learn from too


class Belief(NamedTuple):
    obs: Float[Array, "*n o"]  # normalised
    memory: Float[Array, "*n memory"]
    outputs: Float[Array, "*n 5"]  # the heads, for the step that led here


def _scaled(weights: Weights, factor: float) -> Weights:
    fast = {part: weights[part] for part in _FAST_PARTS if part in weights}
    return weights | jax.tree.map(lambda x: factor * x, fast)


@dataclass
class Latent(NetworkModel[Layers]):
    """Forecasts observations, rewards and collisions, with a recurrent latent for what is hidden."""

    spec: Spec
    hidden: Count = 128
    depth: Count = 2
    memory: Whole = 8  # size of the latent
    regions: Whole = 0  # shapes for obstacles; without any, the trunk predicts collisions
    tails: bool = False  # the networks also read how far each channel lies in its tails

    def __post_init__(self) -> None:
        if self.spec.image:
            raise InputError("The model 'latent' reads states. From pixels, use the experiment `pixels`.")
        options = self.hidden, self.depth, self.memory, self.regions, self.tails
        self._network = Network(lambda rngs: Layers(self.spec, *options, rngs))

    @property
    def feature_size(self) -> int:
        return feature_size(self.spec, self.memory, self.tails)

    def init(self, key: Array) -> Any:
        return _scaled(super().init(key), 1 / _FAST_FACTOR)

    def _layers(self, params: Params) -> Layers:
        return self._network.bind(_scaled(params.weights, _FAST_FACTOR))

    def initial(self, params: Params) -> Belief:
        """The observation is NaN until there has been one."""
        unseen = jnp.full(self.spec.obs_size, jnp.nan, jnp.float32)  # a weak type would be compiled twice
        return Belief(unseen, jnp.zeros(self.memory), jnp.zeros(heads.SIZE))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        obs = heads.normalise(params.scales, obs)
        first = jnp.isnan(belief.obs[0])
        before = belief._replace(obs=jnp.where(first, obs, belief.obs))
        change = change_between(params.scales, before.obs, obs)
        memory = self._layers(params).remember(before.memory, change, action)
        return Belief(obs, jnp.where(first, 0, memory), self.imagine(params, before, action, None).outputs)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        """A step collides if that is likelier than not, or with a key, by chance."""
        layers = self._layers(params)
        scales = params.scales
        step = layers.free_step(scales, belief.obs, belief.memory, action)
        if layers.contacts:
            contact = layers.contacts(scales, belief.obs, action, step)
            chance = heads.outcome(scales, contact.outputs).cost[..., None]
            threshold = 0.5 if key is None else jax.random.uniform(key, chance.shape)
            step = either(chance > threshold, contact, step)
        memory = layers.remember(belief.memory, step.change, action)
        return Belief(after(scales, belief.obs, step.change), memory, step.outputs)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, belief.outputs)

    def decode(self, params: Params, belief: Belief) -> Array:
        return heads.denormalise(params.scales, belief.obs)

    def features(self, params: Params, belief: Belief) -> Array:
        return self._layers(params).features(params.scales, belief.obs, belief.memory)

    def afterstate(self, params: Params, belief: Belief, action: Array) -> Array:
        """The features of where the action would lead without a collision."""
        layers = self._layers(params)
        change = layers.free_step(params.scales, belief.obs, belief.memory, action).change
        memory = layers.remember(belief.memory, change, action)
        return layers.features(params.scales, after(params.scales, belief.obs, change), memory)

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        """Single steps are learned from the last rows of every window, and rollouts from a few windows."""
        layers = self._layers(params)
        scales = params.scales
        rows = batch.time_first()
        # A loop stores its result. Otherwise XLA would transpose and normalise again for every reader.
        rows = rows._replace(obs=jax.lax.map(partial(heads.normalise, scales), rows.obs))
        memory = losses.memories(layers, scales, rows, self.memory)
        length, width = rows.first.shape

        last, last_memory = jax.tree.map(lambda x: x[-_LAST_ROWS:], (rows, memory))
        terms, outputs = losses.one_step(layers, scales, last, last_memory)
        burn_in = length // 4  # rows that only fill the memory
        few = jax.tree.map(lambda x: x[burn_in:, : max(width // 4, 1)], (rows, memory))
        terms["open_loop"] = losses.open_loop(layers, scales, *few)
        outputs = jnp.concatenate([jnp.zeros_like(outputs[:1]), outputs])
        return terms, Belief(last.obs, last_memory, outputs)

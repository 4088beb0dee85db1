"""A hybrid system: dynamics for free space, others for contact, and the regions that divide them.

The collision flag says which of the two a step belongs to, so contacts never blur the free dynamics.
The regions are tested on the path that free dynamics would take. They are therefore the obstacles'
own shapes, even where the env refuses a step and no observation ever lies inside one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, NonNegative, Whole
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.base import NetworkModel
from wmplan.models.obstacles import Obstacles, step_weights
from wmplan.nn.layers import Hidden, Mlp, Network, zero_linear


class Belief(NamedTuple):
    obs: Float[Array, "*n o"]  # normalised
    memory: Float[Array, "*n memory"]
    outputs: Float[Array, "*n 5"]  # the heads, for the step that led here


class Modes(NamedTuple):
    """One step under each mode. A mode is the change in typical steps [o], then three of the heads."""

    free: Float[Array, "*n o+3"]
    contact: Float[Array, "*n o+3"]
    shared: Float[Array, "*n 2"]  # the heads for clearance and cost


class Layers(Obstacles):
    def __init__(self, config: "Hybrid", rngs: nnx.Rngs) -> None:
        obs, actions, hidden = config.spec.obs_size, config.spec.actions.size, config.hidden
        self.embed = Hidden(obs + actions + config.memory, hidden, rngs=rngs)
        self.gates = Hidden(obs + actions, 2 * config.memory, rngs=rngs)
        self.change = zero_linear(obs + actions + hidden, obs, rngs)
        self.heads = Mlp(2 * obs + actions, [hidden] * 2, 3, rngs)
        super().__init__(obs, config.regions, config.pairs, config.openings, rngs)
        shapes = config.regions + self.discs.count
        self.contact = Mlp(2 * obs + actions + shapes, [hidden // 2 + 1], obs + 3, rngs)
        self.clearance = nnx.Linear(1, 1, kernel_init=nnx.initializers.ones, rngs=rngs)

    def remember(self, memory: Array, obs: Array, action: Array) -> Array:
        return recurrent.gated_update(memory, self.gates(jnp.concatenate([obs, action], -1)))

    def step(self, scales: Scales, memory: Array, obs: Array, action: Array) -> Modes:
        hidden = jax.nn.silu(self.embed(jnp.concatenate([obs, action, memory], -1)))
        change = self.change(jnp.concatenate([obs, action, hidden], -1))
        arrival = obs + heads.typical_change(scales) * stop_gradient(change)
        inputs = jnp.concatenate([recurrent.LATENT_GAIN * arrival, stop_gradient(change), action], -1)
        free = jnp.concatenate([change, self.heads(inputs)], -1)

        cost, touched = self.entered(scales, obs, arrival)
        contact = stop_gradient(free) + self.contact(jnp.concatenate([inputs, touched], -1))
        clearance = jnp.arcsinh(self.clearance(-cost / 4))
        return Modes(free, contact, jnp.concatenate([clearance, cost], -1))


@dataclass
class Hybrid(NetworkModel[Layers]):
    """Recurrent dynamics with a mode for contact, and obstacles learned from a collision flag."""

    spec: Spec
    hidden: Count = 64
    memory: Count = 8
    regions: Count = 32
    openings: Count = 16
    pairs: Whole = 96
    sparsity: NonNegative = 0.01

    def __post_init__(self) -> None:
        if self.spec.image:
            raise InputError("The model 'hybrid' reads states. From pixels, use model.kind=rssm.")
        self._network = Network(lambda rngs: Layers(self, rngs))

    def initial(self, params: Params) -> Belief:
        """The observation is NaN until there has been one."""
        return Belief(jnp.full(self.spec.obs_size, jnp.nan), jnp.zeros(self.memory), jnp.zeros(heads.SIZE))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        obs = heads.normalise(params.scales, obs)
        first = jnp.isnan(belief.obs[0])
        arrived = self.imagine(params, belief._replace(obs=jnp.where(first, obs, belief.obs)), action, None)
        return Belief(obs, jnp.where(first, 0, arrived.memory), arrived.outputs)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        """Takes the likelier mode, or with a key a drawn one."""
        layers = self._network.bind(params.weights)
        scales = params.scales
        modes = layers.step(scales, belief.memory, belief.obs, action)
        chance = jax.nn.sigmoid(modes.shared[-1] - heads.RARE) * scales.has_cost
        mode = jnp.where(
            chance > (0.5 if key is None else jax.random.uniform(key)), modes.contact, modes.free
        )
        return Belief(
            belief.obs + heads.typical_change(scales) * mode[:-3],
            layers.remember(belief.memory, belief.obs, action),
            jnp.concatenate([mode[-3:], modes.shared]),
        )

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, belief.outputs)

    def decode(self, params: Params, belief: Belief) -> Array:
        return heads.denormalise(params.scales, belief.obs)

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        layers = self._network.bind(params.weights)
        scales = params.scales
        rows = batch.time_first()
        obs = heads.normalise(scales, rows.obs)
        arrivals = Batch._make(column[1:] for column in rows)

        def remember(memory: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            obs, action, first = row
            return jnp.where(first[:, None], 0, layers.remember(memory, obs, action)), memory

        blank = jnp.zeros((obs.shape[1], self.memory))
        memories = jax.lax.scan(remember, blank, (obs[:-1], arrivals.action, arrivals.first))[1]
        modes = layers.step(scales, memories, obs[:-1], arrivals.action)
        mode = jnp.where(arrivals.cost[..., None] > 0, modes.contact, modes.free)
        change, outputs = mode[..., :-3], mode[..., -3:]

        unit = heads.typical_change(scales)
        error = heads.soft_abs(change - jnp.diff(obs, axis=0) / jnp.where(unit > 0, unit, 1), 0.02)
        outputs = jnp.concatenate([outputs, modes.shared], -1)
        weight = step_weights(rows)
        terms = heads.losses(scales, outputs, arrivals) | {"observation": error.mean(-1)}
        means = {name: heads.masked_mean(term, weight) for name, term in terms.items()}
        return means | {"sparsity": self.sparsity * (weight * arrivals.cost).mean() * layers.input_norm()}

"""The networks of the model `latent`. Observations are normalised throughout."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.core.protocols import Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.obstacles import Obstacles
from wmplan.nn.layers import Hidden, Mlp, zero_linear
from wmplan.nn.normed import NormedMlp, Stack
from wmplan.nn.outputs import SymlogTwoHot
from wmplan.nn.simplices import simplices

REWARDS = SymlogTwoHot(64, 8.0)
_EVENTS = heads.SIZE - 1  # the shared heads, but for an ordinary step's reward
_OUTPUT_GAIN = 0.3  # slows the layers that predict a change, which is small beside what it changes
_FORECAST_GRADIENT = 0.3  # the share of it that reaches the trunk, which must serve reward and value too
_DISC_PAIRS = 96
_CONTACT_HIDDEN = 33


def _joined(*parts: Array) -> Array:
    return jnp.concatenate(parts, -1)


class FreeStep(NamedTuple):
    """A step as it would go without a collision."""

    latent: Float[Array, "*n latent"]
    change: Float[Array, "*n o"]  # of the observation, in typical steps
    rewards: Float[Array, "*n bins"]  # logits
    events: Float[Array, "*n 4"]

    def outputs(self, scales: Scales) -> Float[Array, "*n 5"]:
        """As `heads.outcome` reads them."""
        return _joined(REWARDS.mean(self.rewards)[..., None] / scales.reward, self.events)


class Contacts(Obstacles):
    """Where collisions happen, and what one changes in a step."""

    def __init__(self, spec: Spec, regions: int, rngs: nnx.Rngs) -> None:
        obs = spec.obs_size
        super().__init__(obs, regions, _DISC_PAIRS, regions // 2 + 1, rngs)
        inputs = 2 * obs + spec.actions.size + regions + self.discs.count
        self.correction = Mlp(inputs, [_CONTACT_HIDDEN], obs + heads.SIZE - 1, rngs)

    def __call__(
        self, scales: Scales, obs: Array, change: Array, action: Array
    ) -> tuple[Float[Array, "*n 1"], Float[Array, "*n o+4"]]:
        """The logit of a collision, and what it adds to the change and to the other heads."""
        obs, change = stop_gradient((obs, change))
        arrival = obs + heads.typical_change(scales) * change
        logit, touched = self.entered(scales, obs, arrival)
        return logit, self.correction(_joined(recurrent.LATENT_GAIN * arrival, change, action, touched))


class Layers(nnx.Module):
    def __init__(
        self, spec: Spec, latent: int, hidden: int, memory: int, regions: int, rngs: nnx.Rngs
    ) -> None:
        obs = spec.obs_size
        actions = spec.actions.size
        self.gates = Hidden(obs + actions, 2 * memory, rngs=rngs) if memory else None
        self.encoder = NormedMlp(obs + memory, hidden, 1, latent, rngs)
        self.norm = nnx.RMSNorm(latent, epsilon=1e-4, rngs=rngs)
        self.trunk = Stack(latent + obs + actions, hidden, 2, rngs)
        self.dynamics = zero_linear(hidden, latent, rngs)
        self.heads = zero_linear(hidden, REWARDS.size + _EVENTS, rngs)
        self.change = zero_linear(hidden, obs, rngs)
        self.linear = zero_linear(obs + actions + memory, obs, rngs)
        self.contacts = Contacts(spec, regions, rngs) if regions else None

    def remember(self, memory: Array, obs: Array, action: Array) -> Array:
        return recurrent.gated_update(memory, self.gates(_joined(obs, action))) if self.gates else memory

    def encode(self, scales: Scales, obs: Array, memory: Array) -> Array:
        return self.norm(self.encoder(_joined(_squashed(scales, obs), memory)))

    def free_step(self, scales: Scales, obs: Array, memory: Array, latent: Array, action: Array) -> FreeStep:
        hidden = self.trunk(_joined(simplices(latent), _squashed(scales, obs), action))
        change = _OUTPUT_GAIN * self.change(optax.scale_gradient(hidden, _FORECAST_GRADIENT))
        change += self.linear(_joined(obs, action, memory))
        rewards, events = jnp.split(self.heads(hidden), [REWARDS.size], -1)
        return FreeStep(latent + _OUTPUT_GAIN * self.dynamics(hidden), change, rewards, events)

    def with_contact(
        self, scales: Scales, obs: Array, step: FreeStep, action: Array, threshold: Array | float
    ) -> tuple[Float[Array, "*n o"], Float[Array, "*n 5"]]:
        """The change and the heads of a step that collides where its chance of that is over `threshold`."""
        outputs = step.outputs(scales)
        if not self.contacts:
            return step.change, outputs
        logit, correction = self.contacts(scales, obs, step.change, action)
        collides = jax.nn.sigmoid(logit - heads.RARE) * scales.has_cost > threshold
        free = _joined(step.change, outputs[..., :-1])
        change, others = jnp.split(
            jnp.where(collides, stop_gradient(free) + correction, free), [obs.shape[-1]], -1
        )
        return change, _joined(others, logit)


def _squashed(scales: Scales, obs: Array) -> Array:
    return jnp.arcsinh(obs * scales.obs_std / (2 * heads.spread(scales)))

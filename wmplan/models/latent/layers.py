"""The networks of the model `latent`. Observations are normalised, and their changes are in typical steps."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float

from wmplan.core.protocols import Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.obstacles import Obstacles
from wmplan.nn.functions import arcsinh
from wmplan.nn.layers import Hidden, Mlp, zero_linear
from wmplan.nn.normed import NormedMlp

_OUTPUT_GAIN = 0.3  # slows the trunk's correction, so that the linear model learns what it can first
_MEMORY_GAIN = 0.3  # the observation says more than the memory in most tasks
_TAILS = 1.0, 1.7  # standard deviations
_DISC_PAIRS = 96
_CONTACT_HIDDEN = 32


def _joined(*parts: Array) -> Array:
    return jnp.concatenate(parts, -1)


def feature_size(spec: Spec, memory: int, tails: bool) -> int:
    return spec.obs_size * (1 + len(_TAILS) * tails) + memory


class Transition(NamedTuple):
    change: Float[Array, "*n o"]
    outputs: Float[Array, "*n 5"]  # as `heads.outcome` reads them


def change_between(scales: Scales, before: Array, later: Array) -> Array:
    """Between two normalised observations, in typical steps."""
    unit = heads.typical_change(scales)
    return (later - before) / jnp.where(unit > 0, unit, jnp.inf)


def after(scales: Scales, obs: Array, change: Array) -> Array:
    return (obs + heads.typical_change(scales) * change).clip(-heads.OBS_LIMIT, heads.OBS_LIMIT)


def either(collides: Bool[Array, "*n 1"], contact: Transition, free: Transition) -> Transition:
    """The chance of a collision is always the obstacles' own."""
    is_chance = jnp.arange(heads.SIZE) == heads.SIZE - 1
    return Transition(
        jnp.where(collides, contact.change, free.change),
        jnp.where(collides | is_chance, contact.outputs, free.outputs),
    )


class Contacts(Obstacles):
    """Where collisions happen, and what one changes in a step."""

    def __init__(self, spec: Spec, regions: int, rngs: nnx.Rngs) -> None:
        obs = spec.obs_size
        super().__init__(obs, regions, _DISC_PAIRS, regions // 2 + 1, rngs)
        inputs = 2 * obs + spec.actions.size + regions + self.discs.count
        self.correction = Mlp(inputs, [_CONTACT_HIDDEN], obs + heads.SIZE - 1, rngs)

    def __call__(self, scales: Scales, obs: Array, action: Array, free: Transition) -> Transition:
        """The step if it collides. Its last output is the logit that it does."""
        obs, free = stop_gradient((obs, free))
        arrival = obs + heads.typical_change(scales) * free.change
        logit, touched = self.entered(scales, obs, arrival)
        correction = self.correction(_joined(recurrent.LATENT_GAIN * arrival, free.change, action, touched))
        change, outputs = jnp.split(correction, [obs.shape[-1]], -1)
        return Transition(free.change + change, _joined(free.outputs[..., :-1] + outputs, logit))


class Layers(nnx.Module):
    def __init__(
        self, spec: Spec, hidden: int, depth: int, memory: int, regions: int, tails: bool, rngs: nnx.Rngs
    ) -> None:
        obs = spec.obs_size
        inputs = obs + memory + spec.actions.size
        self.tails = tails
        self.gates = Hidden(inputs, 2 * memory, rngs=rngs) if memory else None
        self.trunk = NormedMlp(
            feature_size(spec, memory, tails) + spec.actions.size,
            hidden,
            depth,
            obs + heads.SIZE,
            rngs,
            out_scale=0,
        )
        self.linear = zero_linear(inputs, obs, rngs)
        self.contacts = Contacts(spec, regions, rngs) if regions else None

    def features(self, scales: Scales, obs: Float[Array, "*n o"], memory: Float[Array, "*n memory"]) -> Array:
        """What the trunk, the actor and the critic read. Outliers are compressed."""
        obs = obs * scales.obs_std / heads.spread(scales)
        # A range sensor tells of a collision only at the very end of its range.
        tails = [2 * jnp.tanh(obs - obs.clip(-start, start)) for start in _TAILS if self.tails]
        return _joined(arcsinh(obs / 2), *tails, _MEMORY_GAIN * memory)

    def remember(self, memory: Array, change: Array, action: Array) -> Array:
        """It reads changes and not levels, from which a speed would be a tiny difference."""
        if not self.gates:
            return memory
        return recurrent.gated_update(memory, self.gates(_joined(change / 2, memory, action)))

    def free_step(self, scales: Scales, obs: Array, memory: Array, action: Array) -> Transition:
        """A step as it would go without a collision."""
        outputs = self.trunk(_joined(self.features(scales, obs, memory), action))
        correction, outputs = jnp.split(outputs, [obs.shape[-1]], -1)
        return Transition(self.linear(_joined(obs, memory, action)) + _OUTPUT_GAIN * correction, outputs)

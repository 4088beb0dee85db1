"""The temporal distance: how many steps lead from one code to another."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float

from wmplan.models import heads
from wmplan.nn.normed import NormedMlp

_DISCOUNT = 0.98
_EXPECTILE = 0.8  # the weight of a step that shortens the way; at 0.5 the pace would be the data's own
_WEIGHT = 0.05  # of its loss, whose gradient is clipped together with the dynamics'
_PAIRS = 6  # from each window
_HINDSIGHT = 0.4  # the share of goals that lie later in the same episode
# A goal counts as reached within this many standard deviations, or this share of a typical step.
# Otherwise the shortest way would for ever correct an object, and never bring the agent to its place.
_SLACK = 0.1
_SLACK_OF_A_STEP = 0.4
_STEPS = 2  # in a target; with one, the way round a wall spreads too slowly through the network
_INPUT_GAIN = 3.0  # helps it learn sharp edges, such as a door's
_HOMING = 3.0


def _offset(change: Array, code: Array, goal: Array) -> tuple[Array, Array]:
    """In standard deviations, and in typical steps. A goal's scenery, whose `change` is 0, may differ."""
    offset = jnp.where(change > 0, goal - code, 0)
    return offset, offset / jnp.maximum(change, 1e-3)


def _length(x: Array) -> Array:
    return jnp.sqrt(jnp.square(x).sum(-1) + 1e-6)


class Distance(nnx.Module):
    """The length of the offset, with weights that depend on both ends. So it is 0 at the goal only."""

    def __init__(self, size: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.log_weights = NormedMlp(3 * size, hidden, 2, size, rngs, out_scale=0)

    def __call__(self, change: Float[Array, " z"], code: Array, goal: Array) -> Float[Array, "*n"]:
        offset, steps = _offset(change, code, goal)
        inputs = jnp.concatenate([_INPUT_GAIN * code, _INPUT_GAIN * (code + offset), jnp.arcsinh(steps)], -1)
        return _length(jnp.exp(4 * jnp.tanh(self.log_weights(inputs) / 4)) * steps)

    def cost(self, change: Float[Array, " z"], code: Array, goal: Array) -> Float[Array, "*n"]:
        """For a planner. The added term leads the last bit of the way, and is too flat to matter far off."""
        return self(change, code, goal) + _HOMING * jnp.log1p(_length(_offset(change, code, goal)[1]))


def distance_loss(
    distance: Distance, change: Array, codes: Float[Array, "b t z"], first: Bool[Array, "b t"], key: Array
) -> Float[Array, ""]:
    """Expectile regression on a few steps plus the distance that is left, as in HIQL (Park et al., 2023)."""
    width, length = first.shape
    row_key, later_key, kind_key, other_key, slack_key = jax.random.split(key, 5)
    shape = width, _PAIRS
    window = jnp.arange(width)[:, None]
    row = jax.random.randint(row_key, shape, 0, length - _STEPS)
    later = jax.random.randint(later_key, shape, row + 1, length)
    episode = jnp.cumsum(first, 1)
    is_hindsight = jax.random.bernoulli(kind_key, _HINDSIGHT, shape)
    is_hindsight &= episode[window, row] == episode[window, later]
    goal = codes[jnp.where(is_hindsight, window, jax.random.randint(other_key, shape, 0, width)), later]
    slack = jnp.maximum(_SLACK, _SLACK_OF_A_STEP * change)
    goal += slack * jax.random.uniform(slack_key, goal.shape, minval=-1)

    arrival = codes[window, row + _STEPS]
    is_there = (jnp.abs(_offset(change, arrival, goal)[0]) <= slack).all(-1)
    left = ~is_there * stop_gradient(distance(change, arrival, goal))
    taken = jnp.where(is_hindsight, later - row, jnp.inf)  # no shortest way is longer
    target = jnp.minimum(_discounted(_STEPS) + _DISCOUNT**_STEPS * left, _discounted(taken))
    error = target - distance(change, codes[window, row], goal)
    weight = jnp.where(error < 0, _EXPECTILE, 1 - _EXPECTILE)
    return heads.masked_mean(
        _WEIGHT * weight * error**2, episode[window, row] == episode[window, row + _STEPS]
    )


def _discounted(steps: Array | int) -> Array:
    return jnp.asarray((1 - _DISCOUNT**steps) / (1 - _DISCOUNT))

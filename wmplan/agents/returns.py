"""Lambda-returns, the targets of both critics."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def lambda_returns(
    rewards: Float[Array, "t n"],
    discounts: Float[Array, "t n"],
    values: Float[Array, "t n"],
    decay: float | Float[Array, "t n"],
    beyond: Float[Array, " n"] | None = None,
) -> Float[Array, "t n"]:
    """Entry t of each input describes the state reached by step t. `beyond` is the last state's return."""

    def back(later: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, discount, value, decay = row
        total = reward + discount * (value + decay * (later - value))
        return total, total

    rows = rewards, discounts, values, jnp.broadcast_to(decay, rewards.shape)
    return jax.lax.scan(back, values[-1] if beyond is None else beyond, rows, reverse=True)[1]


def replay_returns(
    rewards: Float[Array, "t n"],
    discounts: Float[Array, "t n"],
    values: Float[Array, "t n"],
    first: Bool[Array, "t n"],
    decay: float,
) -> tuple[Array, Array]:
    """The returns [t-1 n] from each row of replayed windows but the last, and which of them are valid.

    Nothing is carried back across a reset, so an episode's last row has no valid return.
    """
    goes_on = ~jnp.roll(first, -1, 0)
    return lambda_returns(rewards[1:], discounts[1:], values[1:], decay * goes_on[1:]), goes_on[:-1]

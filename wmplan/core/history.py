"""The belief of a model without a posterior: the episode so far, in arrays of a fixed size."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_IDLE = -(2**30)


class History(NamedTuple):
    """The last t rows, the newest last. Copies of the first row fill the places before it."""

    obs: Any  # [t o]
    actions: Any  # [t a]
    rows: Any  # the number seen so far; the model is not called for a history without any

    def append(self, action: Array, obs: Array) -> "History":
        earlier = jnp.where(self.rows == 0, obs, self.obs[1:])
        return History(
            jnp.concatenate([earlier, obs[None]]),
            jnp.concatenate([self.actions[1:], action[None]]),
            self.rows + 1,
        )


def idle_unless(active: Array, carry: Any) -> Any:
    """Marks the histories in an agent's carry, so that a slot without an episode costs no model call."""

    def mark(part: Any) -> Any:
        return part._replace(rows=jnp.where(active, part.rows, _IDLE)) if isinstance(part, History) else part

    return jax.tree.map(mark, carry, is_leaf=lambda part: isinstance(part, History))

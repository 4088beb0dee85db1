"""One action for a whole episode."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.protocols import Params
from wmplan.core.spec import Actions


@dataclass(frozen=True)
class Constant:
    action: tuple[float, ...]
    sees_state: bool = False

    def initial(self, params: Params) -> None:
        return None

    def act(self, params: Params, carry: None, obs: Array, key: Array) -> tuple[None, Float[Array, "1 a"]]:
        return None, jnp.array([self.action], jnp.float32)


def constants(actions: Actions) -> list[Constant]:
    """The ways of doing nothing: each Discrete action, or the action nearest to 0 in the env's units."""
    if actions.discrete:
        return [Constant(tuple(one_hot)) for one_hot in np.eye(actions.size).tolist()]
    low, span = np.array(actions.low), np.subtract(actions.high, actions.low)
    share = np.divide(-low, span, out=np.zeros_like(span, float), where=span > 0)
    return [Constant(tuple((2 * share.clip(0, 1) - 1).tolist()))]

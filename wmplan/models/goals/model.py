"""The default agent's model on the codes of observations, and a distance that stands in for the reward."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float, Shaped
from msgspec import Meta

from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Batch
from wmplan.core.options import Count, Rule, Whole
from wmplan.core.protocols import Outcome, Params
from wmplan.core.spec import Field, Spec
from wmplan.models.goals.blobs import Blobs
from wmplan.models.goals.codes import UNSEEN, Channels, Coder, Statistics
from wmplan.models.goals.distance import Distance, distance_loss
from wmplan.models.latent import model as latent
from wmplan.nn.layers import Network

_ENCODED_AT_ONCE = 16


class Belief(NamedTuple):
    state: latent.Belief
    goal: Float[Array, " z"]
    distance: Float[Array, ""]
    progress: Float[Array, ""]  # by how much the step that led here shortened the distance


@dataclass
class Goals:
    """Forecasts codes of states or images, and learns how many steps lie between two of them."""

    spec: Spec
    hidden: Count = 128
    depth: Count = 4  # contacts between objects need more layers than width
    memory: Whole = 8
    distance_hidden: Count = 128
    colours: Annotated[int, Meta(ge=1, le=16)] = 4  # that can move in an image
    # "latent" plans with the squared distance between codes, as a control.
    distance: Annotated[Literal["temporal", "latent"], Rule.EVALUATE] = "temporal"
    frozen_encoder: Coder = field(init=False, repr=False)

    lacks = frozenset({"obs"})

    def __post_init__(self) -> None:
        image = self.spec.image
        self.frozen_encoder = Coder(Blobs(image, self.colours) if image else Channels(self.spec.obs_size))
        size = self.frozen_encoder.size
        of_codes = msgspec.structs.replace(self.spec, fields=(Field((), size),), image=())
        self._dynamics = latent.Latent(of_codes, self.hidden, self.depth, self.memory)
        self._distance = Network(lambda rngs: Distance(size, self.distance_hidden, rngs))
        self._encode = jax.jit(self.frozen_encoder.encode)

    def init(self, key: Array) -> Any:
        dynamics_key, distance_key = jax.random.split(key)
        return {
            "encoder": self.frozen_encoder.init(),
            "dynamics": self._dynamics.init(dynamics_key),
            "distance": self._distance.init(distance_key),
        }

    def initial(self, params: Params) -> Belief:
        state = self._dynamics.initial(_of_dynamics(params))
        return Belief(state, jnp.zeros(self.frozen_encoder.size), jnp.zeros(()), jnp.zeros(()))

    def aim(self, params: Params, belief: Belief, goal: Array) -> Belief:
        return belief._replace(goal=self._code(params, goal, belief.state.obs))

    def aim_at_random(self, params: Params, belief: Belief, key: Array) -> Belief:
        return belief._replace(goal=jax.random.choice(key, _statistics(params).examples))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        code = self._code(params, obs, self.imagine(params, belief, action, None).state.obs)
        state = self._dynamics.observe(_of_dynamics(params), belief.state, action, code, key)
        return self._moved(params, belief, state)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        state = self._dynamics.imagine(_of_dynamics(params), belief.state, action, key)
        return self._moved(params, belief, state)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        outcome = self._dynamics.predict(_of_dynamics(params), belief.state)
        return outcome._replace(reward=params.scales.reward * belief.progress)

    def encode(self, params: Params, obs: Shaped[np.ndarray, "t o"]) -> Float[np.ndarray, "t z"]:
        """An object that is out of sight keeps its last code."""
        codes = in_chunks(lambda x: self._encode(params.weights["encoder"], x), obs, size=_ENCODED_AT_ONCE)
        for row, code in enumerate(codes):
            codes[row] = np.where(code == UNSEEN, codes[row - 1] if row else 0, code)
        return codes

    def decode(self, params: Params, belief: Belief) -> Float[Array, " z"]:
        return belief.state.obs

    def surprise(self, params: Params, belief: Belief, action: Array, obs: Array) -> Array:
        """The error of the forecast code, in typical steps."""
        change = _statistics(params).change
        expected = self.imagine(params, belief, action, None).state.obs
        error = expected - self._code(params, obs, expected)
        return jnp.nan_to_num(jnp.linalg.norm(error / jnp.where(change > 0, change, jnp.inf)))

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        """A dataset's rewards are not read. Steps to and from a row with an unseen object teach nothing."""
        unseen = (batch.obs == UNSEEN).any(-1)
        first = batch.first | unseen | jnp.pad(unseen[:, :-1], [(0, 0), (1, 0)])
        codes = jnp.where(batch.obs == UNSEEN, 0, batch.obs)
        unpaid = batch._replace(obs=codes, reward=jnp.zeros_like(batch.reward), first=first)
        terms = self._dynamics.loss(_of_dynamics(params), unpaid, key)
        del terms["reward"]
        distance = self._distance.bind(params.weights["distance"])
        change = _statistics(params).change
        return terms | {"distance": distance_loss(distance, change, codes, first, key)}

    def _code(self, params: Params, obs: Array, expected: Array) -> Float[Array, " z"]:
        """An object that is out of sight is where it was `expected`, which is NaN before the first row."""
        code = self.frozen_encoder.encode(params.weights["encoder"], obs)
        return jnp.where(code == UNSEEN, jnp.nan_to_num(expected), code)

    def _moved(self, params: Params, belief: Belief, state: latent.Belief) -> Belief:
        code = state.obs
        if self.distance == "latent":
            distance = jnp.square(belief.goal - code).sum()
        else:
            network = self._distance.bind(params.weights["distance"])
            distance = network.cost(_statistics(params).change, code, belief.goal)
        return Belief(state, belief.goal, distance, belief.distance - distance)


def _statistics(params: Params) -> Statistics:
    return Statistics(**jax.lax.stop_gradient(params.weights["encoder"]["statistics"]))


def _of_dynamics(params: Params) -> Params:
    """Codes are in standard units already."""
    change = _statistics(params).change
    scales = params.scales._replace(obs_mean=0 * change, obs_std=1 + 0 * change, change_std=change)
    return Params(params.weights["dynamics"], scales)

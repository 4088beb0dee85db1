"""An actor and a critic that read a model's beliefs. training/imagination.py trains them."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float

from wmplan.agents import actor
from wmplan.core.options import Count, NonNegative, Share, Whole
from wmplan.core.protocols import LatentModel, Params, Scales, Weights
from wmplan.core.spec import Actions
from wmplan.nn.layers import Network
from wmplan.nn.normed import NormedMlp
from wmplan.nn.outputs import UNIFORM_SHARE, Scaled, SymlogTwoHot, TwoHot

_BINS = {"two-hot": 255, "scaled": 1, "symlog": 64}


class ActorConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are DreamerV3's, at its 1M size."""

    enabled: bool = False  # a planner that needs an actor turns it on
    hidden: Count = 64
    depth: Count = 3
    value: Literal["two-hot", "scaled", "symlog"] = "two-hot"
    gradient: Literal["reinforce", "dynamics", "q"] = "reinforce"
    horizon: Count = 15  # imagined steps
    starts: Whole = 0  # beliefs in a batch that rollouts start from; 0 means all
    trace_decay: Share = 0.95  # the lambda of the returns
    entropy: NonNegative = 3e-4
    early_entropy: NonNegative = 0.0  # added to that at first, and fades; needs gradient=q
    saturation: NonNegative = 0.0  # weight of a penalty on the actor's raw outputs
    slow_rate: Share = 0.02
    replay_weight: NonNegative = 0.3
    learning_rate: NonNegative = 0.0  # 0 means train.learning_rate
    distance_bonus: NonNegative = 0.0  # paid for observations far from the mean, while rewards are flat
    change_bonus: NonNegative = 0.0  # paid for real steps that change a channel unusually; needs gradient=q
    objects_only: bool = False  # `change_bonus` counts only channels that are often at rest
    uniform_share: Share = UNIFORM_SHARE  # of the uniform that is mixed into a choice of Discrete actions

    def __post_init__(self) -> None:
        for name in "change_bonus", "early_entropy":
            if getattr(self, name) and self.gradient != "q":
                raise ValueError(f"{name} has no effect with gradient={self.gradient}: set actor.{name}=0")


class ActorCritic:
    def __init__(self, config: ActorConfig, model: LatentModel, actions: Actions, discount: float) -> None:
        self.config = config
        self.model = model
        self._actions = actions
        self._discount = discount
        sizes = model.feature_size, config.hidden, config.depth
        self._bins = bins = _BINS[config.value]
        self._actor = Network(
            lambda rngs: NormedMlp(*sizes, actor.output_size(actions), rngs, out_scale=0.01)
        )
        self._critic: Network[Any] = Network(lambda rngs: NormedMlp(*sizes, bins, rngs, out_scale=0))

    @property
    def has_spread(self) -> bool:
        """Whether the actor's outputs are means followed by spreads."""
        return not self._actions.discrete

    def compute_in(self, dtype: str) -> None:
        self._actor.compute_in(dtype)
        self._critic.compute_in(dtype)

    def init(self, key: Array) -> Weights:
        actor_key, critic_key = jax.random.split(key)
        return {"actor": self._actor.init(actor_key), "value": self._critic.init(critic_key)}

    def actor_outputs(self, params: Params, features: Array) -> Array:
        return self.actor_network(params)(features)

    def actor_network(self, params: Params) -> NormedMlp:
        return self._actor.bind(params.actor)

    def distribution(self, outputs: Array) -> actor.Normal | actor.Choice:
        return actor.distribution(self._actions, outputs, self.config.uniform_share)

    def value_outputs(self, params: Params, features: Array) -> Array:
        return self._critic.bind(params.value)(features)

    def value_code(self, scales: Scales) -> TwoHot | Scaled | SymlogTwoHot:
        if self.config.value == "two-hot":
            return TwoHot(self._bins)
        if self.config.value == "symlog":
            return SymlogTwoHot(self._bins, 8.0)
        return Scaled(0.2 * scales.reward / max(1 - self._discount, 1e-3))  # brings outputs near 1

    def value(self, params: Params, features: Array) -> Float[Array, "*n"]:
        """In the env's units of reward."""
        return self.value_code(params.scales).mean(self.value_outputs(params, features))

    def belief_value(self, params: Params, belief: Any) -> Float[Array, "*n"]:
        return self.value(params, self.model.features(params, belief))

    def taken(self, action: Array) -> Array:
        """A drawn action as it takes effect. Unlike `Actions.canonical`, a choice keeps its gradient."""
        return action if self._actions.discrete else jnp.clip(action, -1, 1)

    def plan(self, params: Params, belief: Any, steps: int, key: Array | None) -> Float[Array, "steps a"]:
        """The actor's actions along the model's mean rollout: sampled, or the likeliest without a key."""

        def choose(belief: Any, key: Array | None) -> Array:
            outputs = self.actor_outputs(params, self.model.features(params, belief))
            return self.taken(self.distribution(outputs).draw(key))

        def step(now: tuple[Any, Array], key: Array | None) -> tuple[tuple[Any, Array], Array]:
            belief = self.model.imagine(params, *now, None)
            action = choose(belief, key)
            return (belief, action), action

        keys = None if key is None else jax.random.split(key, steps)
        first = choose(belief, None if keys is None else keys[0])
        later = jax.lax.scan(step, (belief, first), None if keys is None else keys[1:], steps - 1)[1]
        return jnp.concatenate([first[None], later])

"""The interfaces between envs, models, planners and agents.

Everything is pure and written for one episode; the drivers add `vmap` and `jit`.
`wmplan.core.optional` lists the members that a model or planner may add.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Bool, Float, Shaped, UInt8

from wmplan.core.episode import Batch, Episode, Step
from wmplan.core.spec import Spec

Weights = dict[str, Any]  # nested dicts of arrays


class Scales(NamedTuple):
    """Statistics of the training data. A constant channel has a scale of 1."""

    obs_mean: Any  # [o]
    obs_std: Any  # [o]
    change_std: Any  # [o] typical change over one agent step; 0 for a constant channel
    reward: Any  # root mean square of one agent step's reward
    clearance: Any  # typical distance to a forbidden contact; 0 if the env reports none
    has_cost: Any  # 1 once a collision has been seen, else 0
    multiplier: Any = None  # on the weight of a collision; only under a cost budget


class Params(NamedTuple):
    weights: Any
    scales: Scales
    critic: Any = None  # the weights of the terminal value, if there is one
    actor: Any = None  # the weights of the actor and of its own critic, if there is an actor
    value: Any = None


class Outcome(NamedTuple):
    """What a model expects on arriving at a belief, in the env's units."""

    reward: Any
    cost: Any = 0.0  # chance of a collision on this step
    continues: Any = 1.0  # chance that the episode goes on; undiscounted
    clearance: Any = np.inf
    penalty: Any = 0.0  # a cost for the model's uncertainty, in units of `Scales.reward`


class Env(Protocol):
    """A JAX-traceable environment."""

    spec: Spec

    def reset(self, key: Array) -> tuple[Any, Step]: ...
    def step(self, state: Any, action: Float[Array, " a"]) -> tuple[Any, Step]: ...


class HostEnvs(Protocol):
    """Numbered slots, each with its own episode, stepped from Python. Nothing resets by itself."""

    spec: Spec
    size: int

    def reset(self, slot: int, seed: int) -> Step: ...
    def step(self, slots: Sequence[int], actions: Float[np.ndarray, "slots a"]) -> list[Step]: ...
    def state(self, slot: int) -> Any:
        """The true state of a slot, for the oracle alone; None where there is none to give."""

    def close(self) -> None: ...


class ImageEnvs(HostEnvs, Protocol):
    """Where `spec.image` is set, `step` gives no observation: rendering is slow, so `frame` does it."""

    def frame(self, slot: int) -> UInt8[np.ndarray, " pixels"]: ...


class Dynamics(Protocol):
    """The part of a model that planning needs. With `key=None` it takes the mean and draws nothing."""

    def initial(self, params: Params) -> Any: ...
    def observe(self, params: Params, belief: Any, action: Array, obs: Array, key: Array | None) -> Any: ...
    def imagine(self, params: Params, belief: Any, action: Array, key: Array | None) -> Any: ...
    def predict(self, params: Params, belief: Any) -> Outcome: ...
    def decode(self, params: Params, belief: Any) -> Float[Array, " o"]: ...


class PlanDynamics(Dynamics, Protocol):
    """Dynamics that take a whole plan [h a] in one call. They set `takes_whole_plans`."""

    def follow_plan(self, params: Params, belief: Any, plan: Array, key: Array | None) -> tuple[Any, Outcome]:
        """What a terminal value would read of the last belief, and the outcome [h] of each action."""

    def imagine_path(self, params: Params, belief: Any, plan: Array, key: Array | None) -> Any:
        """The beliefs after each action, stacked. They serve `decode` and `predict` only."""


class WorldModel(Dynamics, Protocol):
    """Dynamics that can be trained."""

    def init(self, key: Array) -> Any: ...
    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        """Named scalar terms; their sum is minimised."""


class LatentModel(WorldModel, Protocol):
    """A model that an actor can learn in. `imagine`, `predict` and `features` also take batches."""

    @property
    def feature_size(self) -> int: ...
    def features(self, params: Params, belief: Any) -> Float[Array, "*n features"]: ...
    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Any]:
        """Also the belief at every row, or at the last few: arrays of the shape [t b size]."""


class Guide(Protocol):
    """An actor and its critic, as a planner uses them."""

    def plan(self, params: Params, belief: Any, steps: int, key: Array | None) -> Float[Array, "steps a"]: ...
    def belief_value(self, params: Params, belief: Any) -> Array:
        """In the env's units of reward."""


class FrozenEncoder(Protocol):
    """Fitted once to the first data, and never trained. Replay holds its codes in place of observations."""

    @property
    def size(self) -> int: ...
    def fit(self, obs: Shaped[np.ndarray, "n o"], first: Bool[np.ndarray, " n"]) -> Weights:
        """The model's weights hold the result under "encoder". `first` marks where episodes start."""

    def encode(self, weights: Weights, obs: Shaped[Array, "*n o"]) -> Float[Array, "*n size"]: ...


@dataclass(frozen=True)
class PlanSpace:
    horizon: int
    action_size: int
    rollouts: int  # how many plans one decision may score
    discrete: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.horizon, self.action_size


class Problem(NamedTuple):
    # Plans [n h a] in [-1, 1] and a key, to value [n] and the chance of a collision [n].
    score: Callable[[Array, Array], tuple[Array, Array]]
    # A length and a key, to a plan drawn from the actor; with no key, its likeliest. None without an actor.
    propose: Callable[[int, Array | None], Array] | None = None


class Planner(Protocol):
    @property
    def rollouts(self) -> int:
        """How many plans one decision really scores."""

    def initial(self) -> Any: ...
    def plan(self, state: Any, problem: Problem, key: Array) -> tuple[Any, Float[Array, "h a"]]:
        """The next state and the chosen plan, which is NaN if no candidate had a finite score."""


class Agent(Protocol):
    @property
    def sees_state(self) -> bool:
        """True for the oracle alone, which is handed the env's state in place of the observation."""

    def initial(self, params: Params) -> Any: ...
    def act(self, params: Params, carry: Any, obs: Any, key: Array) -> tuple[Any, Float[Array, "h a"]]:
        """The next carry and a plan of canonical actions, of which the first is taken."""


class Driver(Protocol):
    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = ..., budget: float = ...
    ) -> Iterator[Episode]:
        """One episode for each seed, in any order.

        No episode starts after `quota` env steps. At exactly `budget` env steps, all are cut short.
        """

"""Where a run's episodes come from: an env, a dataset, or both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from wmplan.core.episode import Episode
from wmplan.core.protocols import Env, HostEnvs
from wmplan.core.spec import Field, Spec
from wmplan.envs.gym.vector import EnvNotes, Signal
from wmplan.envs.mujoco.scenes import SceneSimulator
from wmplan.envs.mujoco.task_env import TaskEnv

NO_ENV = "This needs an env, and the run has a dataset alone. Train it with --set env.id=..."


class SplitSize(TypedDict):
    episodes: int
    steps: int


class DataInfo(TypedDict):
    """What a run's summary says of its dataset."""

    source: str
    split: str
    digest: str
    train: SplitSize
    validation: SplitSize
    test: SplitSize


class Data(NamedTuple):
    """What an offline run trains on, and what it is scored on."""

    train: list[Episode]
    validation: list[Episode]
    test: list[Episode]
    about: DataInfo
    channels: list[str]  # empty if the data does not name them
    warnings: list[str]


@dataclass(frozen=True)
class Environment:
    spec: Spec
    make_envs: Callable[[], HostEnvs]  # a new vector env, which the caller closes
    task_env: TaskEnv | None = None  # for a MuJoCo task, which can also be traced and rendered
    make_simulator: Callable[[], SceneSimulator] | None = None  # for a MuJoCo task
    data: Data | None = None
    has_env: bool = True
    warnings: tuple[str, ...] = ()  # raised while the env was made
    notes: EnvNotes = field(default_factory=EnvNotes)  # shared by all copies of a Gymnasium env
    # The observation's entries in the env's own order, if it has one. `spec` has them sorted.
    flatten_order: tuple[Field, ...] = ()
    # For each signal whose key the user named: plays random actions to find it in `info`, at most once.
    searches: Mapping[Signal, Callable[[], None]] = field(default_factory=dict)
    practice: "Environment | None" = None  # in goal reaching: the same env without goals or rewards
    jax_env: Env | None = None  # for an env that is written in JAX, unless the agent sees images

    def reports(self, signal: Signal) -> bool:
        """Whether the env was ever seen to report it, which tells a rare key from a misspelt one."""
        if signal not in self.notes.signals and signal in self.searches:
            self.searches[signal]()
        return signal in self.notes.signals

    @property
    def channels(self) -> list[str]:
        named = self.data.channels if self.data else []
        return named if len(named) == self.spec.obs_size else [] if self.spec.image else self.spec.channels

    @property
    def on_device(self) -> bool:
        """Whether whole episodes run inside one compiled program."""
        in_mjx = self.task_env is not None and self.task_env.backend == "mjx" and not self.spec.image
        return in_mjx or self.jax_env is not None

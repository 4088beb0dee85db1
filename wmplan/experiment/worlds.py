"""Makes the environment that `env.id` names."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import msgspec

from wmplan.core import hardware
from wmplan.core.episode import Episode
from wmplan.core.errors import InputError
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Spec
from wmplan.envs.changes import NO_CHANGE, Change
from wmplan.envs.dmc import DmcEnv
from wmplan.envs.gym_lanes import EnvNotes, GymLanes, InfoKeys
from wmplan.envs.physics import keep_warnings_out_of_files
from wmplan.envs.pixels import GymPixels, Photographer, TaskPixels, Unobserved
from wmplan.envs.stage import Stage
from wmplan.envs.task import Task
from wmplan.envs.task_env import TaskEnv, TaskLanes, UnsupportedByMjx
from wmplan.envs.user_code import making_env
from wmplan.experiment import registry
from wmplan.experiment.config import EnvConfig

_GYM_ONLY = "success_key", "collision_key", "clearance_key", "action_low", "action_high", "kwargs"
NO_ENV = "This needs an env, and the run has a dataset alone. Train it with --set env.id=..."


class Data(NamedTuple):
    """What an offline run trains on, and what it is scored on."""

    train: list[Episode]
    validation: list[Episode]
    test: list[Episode]
    about: dict[str, Any]  # for the summary
    channels: list[str]  # empty if the data does not name them
    warnings: list[str]


@dataclass(frozen=True)
class World:
    spec: Spec
    lanes: Callable[[], HostEnvs]  # makes a fresh set
    task_env: TaskEnv | None = None  # for a MuJoCo task, which can also be traced and drawn
    stage: Callable[[], Stage] | None = None  # likewise
    data: Data | None = None
    has_env: bool = True
    warnings: tuple[str, ...] = ()  # about how the env was made
    notes: EnvNotes = field(default_factory=EnvNotes)  # shared by all lanes of a Gymnasium env

    @property
    def channels(self) -> list[str]:
        named = self.data.channels if self.data else []
        return named if len(named) == self.spec.obs_size else [] if self.spec.image else self.spec.channels

    @property
    def on_device(self) -> bool:
        """Whether whole episodes run inside one compiled program."""
        return self.task_env is not None and self.task_env.backend == "mjx" and not self.spec.image


def make_world(config: EnvConfig, change: Change = NO_CHANGE) -> World:
    """`change` applies to MuJoCo tasks, which have a `task_env`."""
    keep_warnings_out_of_files()
    if not config.id:
        raise InputError(NO_ENV)
    for key in ("image_size", "camera"):
        if not config.pixels and getattr(config, key) != getattr(EnvConfig(), key):
            raise InputError(f"env.{key} applies to images only. Add --set env.pixels=true")
    if task_class := find_task(config.id):
        return _task_world(config, task_class, change)
    return _gym_world(config)


def find_task(name: str) -> type[Task] | None:
    """The MuJoCo task that `name` stands for; None if it stands for a Gymnasium env."""
    if name.startswith(("gym:", "dmc:")):
        return None
    if name in gymnasium.registry:
        raise InputError(f"Unknown task {name!r}. For Gymnasium's, write env.id=gym:{name}")
    with making_env(name):
        factory = registry.find("task", name)
    return factory if isinstance(factory, type) and issubclass(factory, Task) else None


def make_gym_env(name: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    with making_env(name):
        if name.startswith("gym:"):
            env = gymnasium.make(name.removeprefix("gym:"), **kwargs)
        elif name.startswith("dmc:"):
            env = DmcEnv(name.removeprefix("dmc:"), **kwargs)
        else:
            env = registry.find("task", name)(**kwargs)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name!r} must be a wmplan Task class, or make a gymnasium.Env.")
    return env


def _task_world(config: EnvConfig, task_class: type[Task], change: Change) -> World:
    for key in _GYM_ONLY:
        if getattr(config, key) != getattr(EnvConfig(), key):
            raise InputError(f"env.{key} applies to Gymnasium envs only, not to the task {config.id!r}.")
    if missing := sorted(task_class.__abstractmethods__) + ["folder"] * (not hasattr(task_class, "folder")):
        raise InputError(f"The task {config.id!r} lacks {', '.join(missing)}. See docs/extending.md.")
    with making_env(config.id):
        task = task_class()
    env, warnings = _task_env(config, task, change)

    def lanes() -> HostEnvs:
        states = TaskLanes(env, config.num_envs)
        return TaskPixels(states, env.model, config.image_size, config.camera) if config.pixels else states

    def stage() -> Stage:
        photographer = Photographer(env.model, config.image_size, config.camera) if config.pixels else None
        return Stage(env, config.action_repeat, photographer)

    spec = _spec(lanes, config) if config.pixels else _with_tolerance(env.spec, config)
    return World(spec, lanes, env, stage, warnings=warnings)


def _task_env(config: EnvConfig, task: Task, change: Change) -> tuple[TaskEnv, tuple[str, ...]]:
    """Also returns a warning if the automatic back end had to give way to C MuJoCo."""
    if config.backend != "auto":
        return TaskEnv(task, config.backend, config.max_steps, change), ()
    try:
        return TaskEnv(task, "mjx" if hardware.on_accelerator() else "c", config.max_steps, change), ()
    except UnsupportedByMjx as error:
        warning = f"{error.reason} Its physics ran in C MuJoCo on the CPU, as with env.backend=c."
        return TaskEnv(task, "c", config.max_steps, change), (warning,)


def _gym_world(config: EnvConfig) -> World:
    if config.backend != "auto":
        raise InputError(f"env.backend applies to MuJoCo tasks only, not to {config.id!r}.")

    # `GymLanes` checks every result, so Gymnasium's own checker would only report each fault twice.
    kwargs = ({"disable_env_checker": True} if config.id.startswith("gym:") else {}) | config.kwargs
    notes = EnvNotes()

    def make() -> gymnasium.Env:
        env = make_gym_env(config.id, kwargs)
        return Unobserved(env) if config.pixels else env

    named = config.success_key, config.collision_key, config.clearance_key
    keys = InfoKeys._make((key,) if key else default for key, default in zip(named, InfoKeys(), strict=True))
    low, high = (x if isinstance(x, list) else [x] for x in (config.action_low, config.action_high))

    def lanes() -> HostEnvs:
        states = GymLanes(make, config.num_envs, keys, config.max_steps, (low, high), notes)
        return GymPixels(states, config.image_size, config.camera) if config.pixels else states

    return World(_spec(lanes, config), lanes, notes=notes)


def _spec(lanes: Callable[[], HostEnvs], config: EnvConfig) -> Spec:
    with closing(lanes()) as probe:
        if config.pixels:
            probe.reset(0, 0)  # only drawing a frame shows that one can be drawn
        return _with_tolerance(probe.spec, config)


def _with_tolerance(spec: Spec, config: EnvConfig) -> Spec:
    return msgspec.structs.replace(spec, tolerance=config.tolerance or spec.tolerance)

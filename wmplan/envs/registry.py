"""The env back ends, and the `Environment` that an `env.id` stands for."""

import copy
import re
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import Any, NamedTuple, cast, get_args

import gymnasium
import msgspec

from wmplan import registry
from wmplan.core import hardware
from wmplan.core.errors import InputError
from wmplan.core.objects import import_object
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Spec, SuccessAt
from wmplan.envs.config import EnvConfig
from wmplan.envs.dmc import DmcEnv
from wmplan.envs.environment import NO_ENV, Environment
from wmplan.envs.gym.conventions import usual_success_at
from wmplan.envs.gym.probe import check_drawn, check_replayable, search_for
from wmplan.envs.gym.vector import DEFAULT_MAX_STEPS, EnvNotes, GymVectorEnv, InfoKeys, Signal
from wmplan.envs.gym.wrappers import REMOVED_NORMALIZE_REWARD, without_reward_normalisation
from wmplan.envs.jax_envs import playground
from wmplan.envs.jax_envs.as_gym import JaxAsGym, with_time_limit
from wmplan.envs.jax_envs.compiled import CompiledEnv, JaxEnv, is_jax_env
from wmplan.envs.jax_envs.traced import TracedEnv
from wmplan.envs.mujoco.changes import NO_CHANGE, Change
from wmplan.envs.mujoco.physics import keep_warnings_out_of_files
from wmplan.envs.mujoco.scenes import SceneSimulator
from wmplan.envs.mujoco.task_env import TaskEnv, TaskVectorEnv, UnsupportedByMjx
from wmplan.envs.pixels import GymPixels, Renderer, TaskPixels, Unobserved
from wmplan.envs.remote.envs import RemoteEnvs, RemoteVectorEnv
from wmplan.envs.remote.suites import SUITES, interpreter, suite_of
from wmplan.envs.task import Task
from wmplan.envs.user_code import making_env


class Backend(NamedTuple):
    """Makes a Gymnasium env from the part of an id after its prefix, and from `env.kwargs`."""

    make: Callable[..., gymnasium.Env]
    usage: str
    description: str
    run_kwargs: dict[str, Any] = {}  # noqa: RUF012


# Keyed by an id's prefix, as `SUITES` is. An id without one is a built-in task or a `module:object`.
BACKENDS = {
    # `GymVectorEnv` checks every result, so Gymnasium's own checker would only report each fault twice.
    "gym": Backend(gymnasium.make, "gym:<id>", "Any Gymnasium env.", {"disable_env_checker": True}),
    "dmc": Backend(DmcEnv, "dmc:<domain>-<task>", "A task of dm_control."),
    "playground": Backend(playground.make, "playground:<Task>", "A dm_control task of MuJoCo Playground."),
}
PREFIXES = {*BACKENDS, *(suite.ids.partition(":")[0] for suite in SUITES.values())}
_INFO_KEYS = "success_key", "collision_key", "clearance_key", "cost_key"
_GYM_ONLY = *_INFO_KEYS, "action_low", "action_high", "kwargs"


def env_id(name: str) -> str:
    """What `--env` means. An id with a version, such as Pendulum-v1, can only be Gymnasium's."""
    is_gym = re.search(r"-v\d+$", name) and name.partition(":")[0] not in PREFIXES
    return f"gym:{name}" if is_gym else name


def make_environment(
    config: EnvConfig, change: Change = NO_CHANGE, *, on_host: bool = False, probed: bool = True
) -> Environment:
    """`change` applies to MuJoCo tasks, which have a `task_env`.

    `on_host` says that the agent cannot be compiled into an episode, so MJX would serve no purpose.
    Without `probed`, a Gymnasium env is not tested, which suits only a copy that scores nothing.
    """
    keep_warnings_out_of_files()
    if not config.id:
        raise InputError(NO_ENV)
    for key in ("image_size", "camera"):
        if not config.pixels and getattr(config, key) != getattr(EnvConfig(), key):
            raise InputError(f"env.{key} applies to images only. Add --set env.pixels=true")
    found = find_env(config)
    if isinstance(found, Task):
        return _task_environment(config, found, change, on_host)
    return _gym_environment(config, found, probed)


def given_success_at(config: EnvConfig) -> SuccessAt | None:
    """The user's, or else the one that the protocol of the env's suite fixes."""
    suite = suite_of(config.id)
    return config.success_at or (SUITES[suite].success_at if suite else None)


def find_env(config: EnvConfig) -> Task | Callable[..., gymnasium.Env]:
    """A MuJoCo task, or a function from keyword arguments to a new Gymnasium env."""
    name = config.id
    prefix, colon, rest = name.partition(":")
    if config.python and (not colon or prefix in ("dmc", "playground")):
        raise InputError(f"env.python applies to gym:<id>, module:object and the suites, not to {name!r}.")
    suite = suite_of(name)
    if python := config.python or (suite and interpreter(suite)):
        return RemoteEnvs(name, python, config.timeout, bool(config.max_steps), lingers=not config.python)
    if colon and prefix in BACKENDS:
        return _env_maker(name, partial(BACKENDS[prefix].make, rest))
    if name in gymnasium.registry:
        raise InputError(f"Unknown task {name!r}. For Gymnasium's, write env.id=gym:{name}")
    with making_env(name):
        found = import_object(name) if colon else registry.find("task", name)
        if isinstance(found, gymnasium.Env):
            return _env_maker(name, lambda: copy.deepcopy(found))
        if is_jax_env(found):
            return _env_maker(name, lambda: found)
        if isinstance(found, type) and issubclass(found, Task):
            if missing := sorted(found.__abstractmethods__) + ["folder"] * (not hasattr(found, "folder")):
                raise InputError(f"The task {name!r} lacks {', '.join(missing)}. See docs/extending.md.")
            return found()
    return found if isinstance(found, Task) else _env_maker(name, registry.find("task", name))


def _env_maker(name: str, factory: Callable[..., Any]) -> Callable[..., gymnasium.Env]:
    """The maker is for one set of keyword arguments, since the copies of a JAX env share what it compiles."""
    shared: list[CompiledEnv] = []

    def from_jax(env: JaxEnv) -> gymnasium.Env:
        if not shared:
            shared.append(CompiledEnv(env))
        return with_time_limit(JaxAsGym(shared[0], getattr(env, "episode_length", DEFAULT_MAX_STEPS)))

    def make(**kwargs: Any) -> gymnasium.Env:
        with making_env(name):
            env = factory(**kwargs)
        if is_jax_env(env):
            return from_jax(env)
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"{name!r} must be a wmplan Task class, or make a gymnasium.Env, or a JAX env with reset, "
                "step and action_size."
            )
        return env

    return make


def _task_environment(config: EnvConfig, task: Task, change: Change, on_host: bool) -> Environment:
    for key in _GYM_ONLY:
        if getattr(config, key) != getattr(EnvConfig(), key):
            raise InputError(f"env.{key} applies to Gymnasium envs only, not to the task {config.id!r}.")
    make = partial(TaskEnv, task, max_steps=config.max_steps, change=change, clearance=config.clearance)
    # Stepped from the host, MJX would cost a transfer at each step, so it only serves whole episodes.
    env = make("c" if config.backend == "auto" else config.backend)
    traced = env
    warnings: tuple[str, ...] = ()
    if config.backend == "auto" and hardware.on_accelerator() and not (on_host or config.pixels):
        try:
            traced = make("mjx")
        except UnsupportedByMjx as error:
            warnings = (f"{error.reason} Its physics ran in C MuJoCo on the CPU, as with env.backend=c.",)

    def envs() -> HostEnvs:
        states = TaskVectorEnv(env, config.num_envs)
        return TaskPixels(states, env.model, config.image_size, config.camera) if config.pixels else states

    def simulator() -> SceneSimulator:
        renderer = Renderer(env.model, config.image_size, config.camera) if config.pixels else None
        return SceneSimulator(env, config.action_repeat, renderer)

    spec = _with_settings(_image_spec(envs) if config.pixels else env.spec, config)
    return Environment(spec, envs, traced, simulator, warnings=warnings)


def _gym_environment(config: EnvConfig, factory: Callable[..., gymnasium.Env], probed: bool) -> Environment:
    for key in ("backend", "clearance"):
        if getattr(config, key) != getattr(EnvConfig(), key):
            raise InputError(f"env.{key} applies to MuJoCo tasks only, not to {config.id!r}.")

    prefix = config.id.partition(":")[0]
    kwargs = (BACKENDS[prefix].run_kwargs if prefix in BACKENDS else {}) | config.kwargs
    notes = EnvNotes()

    def make() -> gymnasium.Env:
        env = factory(**kwargs)
        if (plain := without_reward_normalisation(env)) is not None:
            env = plain
            notes.warnings.add(REMOVED_NORMALIZE_REWARD)
        return Unobserved(env) if config.pixels else env

    named = {key.removesuffix("_key"): (name,) for key in _INFO_KEYS if (name := getattr(config, key))}
    keys = InfoKeys(**named)
    vector_env = RemoteVectorEnv if isinstance(factory, RemoteEnvs) else GymVectorEnv

    def states(size: int = config.num_envs) -> GymVectorEnv:
        return vector_env(make, size, keys, config.max_steps, config.action_bounds, notes)

    def images() -> GymPixels:
        return GymPixels(states(), config.image_size, config.camera)

    with closing(states(2)) as envs:
        success_at = usual_success_at(config.id, envs.envs[0])
        inner = envs.envs[0].unwrapped
        if probed:
            check_replayable(config.id, envs, states)
    spec = _with_settings(_image_spec(images) if config.pixels else envs.spec, config, success_at)
    if probed and config.pixels:
        with closing(images()) as pixels:
            if not pixels.own:
                check_drawn(config.id, pixels)
    searches = {
        signal: cache(partial(search_for, signal, states)) for signal in get_args(Signal) if signal in named
    }
    is_traceable = isinstance(inner, JaxAsGym) and not config.pixels
    return Environment(
        spec,
        images if config.pixels else states,
        notes=notes,
        flatten_order=() if config.pixels else envs.flatten_order,
        searches=searches,
        jax_env=TracedEnv(cast(JaxAsGym, inner).compiled, spec, keys) if is_traceable else None,
    )


def _image_spec(envs: Callable[[], HostEnvs]) -> Spec:
    with closing(envs()) as probe:
        probe.reset(0, 0)  # renders a frame, so that an env which cannot render is refused now
        return probe.spec


def _with_settings(spec: Spec, config: EnvConfig, usual: SuccessAt = "any") -> Spec:
    return msgspec.structs.replace(
        spec, tolerance=config.tolerance or spec.tolerance, success_at=given_success_at(config) or usual
    )

"""The compiled parts of a run. They hold no seed and no weights, so several seeds can share them."""

import math

from wmplan.agents.random import Random
from wmplan.core import hardware
from wmplan.core.errors import InputError
from wmplan.core.protocols import Agent, Driver, HostEnvs
from wmplan.core.spec import Spec
from wmplan.data.device_replay import DeviceReplay
from wmplan.data.replay import Replay, row_bytes
from wmplan.envs.changes import Change
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.plausibility.surprise import Watcher
from wmplan.experiment import assembly, qualification
from wmplan.experiment.config import Config
from wmplan.experiment.worlds import World, make_world
from wmplan.rollout.decider import Decider
from wmplan.rollout.device import MOST_AT_ONCE, DeviceDriver
from wmplan.rollout.host import HostDriver

RANDOM_HOLD = 0.6
_MODEL_STEPS_AT_ONCE = 2**23  # over all episodes; bounds the memory that planning takes


class Player:
    """An agent in a world: on the device where the env can be traced there, and else from the host."""

    def __init__(self, config: Config, world: World, agent: Agent) -> None:
        self.decider, self._repeat = Decider(agent), config.env.action_repeat
        self._device = None
        if world.task_env and world.on_device:
            at_once = min(max(_MODEL_STEPS_AT_ONCE // config.agent.budget, 1), MOST_AT_ONCE)
            self._device = DeviceDriver(world.task_env, agent, self._repeat, at_once)

    def driver(self, lanes: HostEnvs) -> Driver:
        return self._device or HostDriver(lanes, self.decider, self._repeat)


class Programs:
    """Nothing is compiled until it is called, so making them is also how a config is checked."""

    def __init__(self, config: Config, world: World) -> None:
        spec = world.spec
        self.model = model = assembly.make_model(config, spec)
        self.planning = Player(config, world, assembly.make_mpc(config, spec, model, config.agent.planner))
        self.training_world = world if config.train.solid else _among_ghosts(config, world)
        self.wandering = Player(config, self.training_world, Random(spec.actions, RANDOM_HOLD))
        self.collecting = Player(config, self.training_world, assembly.make_collector(config, spec, model))
        self.learner = assembly.make_learner(config, spec, model)
        self.forecaster = Forecaster(model, spec.image)
        self.watcher = Watcher(model, bool(spec.image))
        qualification.thresholds(config)


def _among_ghosts(config: Config, world: World) -> World:
    if not (world.task_env and world.spec.collision_kinds):
        raise InputError("train.solid=false needs a MuJoCo task with contact sensors.")
    return make_world(config.env, Change(ghosts=world.spec.collision_kinds))


def make_replay(config: Config, spec: Spec, seeds: int = 1, rows: int = 0) -> Replay:
    """On the accelerator, unless the `seeds` that share it would fill over a quarter of its memory."""
    capacity, room = rows or config.train.capacity, hardware.device_bytes() or math.inf
    on_device = hardware.on_accelerator() and 4 * seeds * capacity * row_bytes(spec) <= room
    return (DeviceReplay if on_device else Replay)(spec, capacity)

"""The compiled parts of a run. They hold no seed and no weights, so several seeds can share them."""

import math

from wmplan.config.schema import Config
from wmplan.core import hardware, optional
from wmplan.core.errors import InputError
from wmplan.core.spec import Spec
from wmplan.data.device_replay import DeviceReplay
from wmplan.data.replay import Replay, row_bytes
from wmplan.envs.environment import Environment
from wmplan.envs.mujoco.changes import Change
from wmplan.envs.registry import make_environment
from wmplan.evaluation.context import make_runner
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.scoring import Evaluation, own_axes
from wmplan.experiment import assembly, learning
from wmplan.runs.tensorboard import require_writer
from wmplan.training.compiled_rounds import RoundProgram


class Components:
    """Nothing is compiled until it is called, so making them is also how a config is checked."""

    def __init__(self, config: Config, environment: Environment) -> None:
        if config.log.tensorboard:
            require_writer()
        spec = environment.spec
        self.environment = environment
        self.model = model = assembly.make_model(config, spec)
        agent = assembly.make_mpc(config, spec, model, config.agent.planner)
        self.planning = make_runner(config, environment, agent)
        self.training_environment = training = training_environment(config, environment)
        self.random = make_runner(config, training)
        self.collecting = make_runner(config, training, assembly.make_collector(config, spec, model))
        self.learner = learning.make_learner(config, spec, model)
        self.round: RoundProgram | None = None
        if training.jax_env and self.collecting.device and not optional.frozen_encoder(model):
            self.round = RoundProgram(config.train, self.collecting.device, self.learner)
        self.forecaster = Forecaster(model, spec.image)
        self.evaluation = Evaluation(config, own_axes(config))


def training_environment(config: Config, environment: Environment) -> Environment:
    if config.train.solid:
        return environment.practice or environment
    if not (environment.task_env and environment.spec.collision_kinds):
        raise InputError("train.solid=false needs a MuJoCo task with contact sensors.")
    return make_environment(config.env, Change(non_solid=environment.spec.collision_kinds))


def make_replay(config: Config, spec: Spec, capacity: int, seeds: int, compiled: bool = False) -> Replay:
    """On the accelerator, unless the `seeds` that share it would fill over a quarter of its memory.

    A `compiled` round needs it on the device even where that is a CPU.
    """
    room = hardware.device_bytes() or math.inf
    on_device = (compiled or hardware.on_accelerator()) and 4 * seeds * capacity * row_bytes(spec) <= room
    return (DeviceReplay if on_device else Replay)(spec, capacity, config.train.elite_replay)

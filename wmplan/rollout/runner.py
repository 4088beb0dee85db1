"""Chooses how an agent's episodes are played."""

import math

from wmplan.core.protocols import Agent, Driver, HostEnvs
from wmplan.envs.environment import Environment
from wmplan.rollout.controller import Controller
from wmplan.rollout.device import MOST_AT_ONCE, DeviceDriver
from wmplan.rollout.host import HostDriver

_MODEL_STEPS_AT_ONCE = 2**23  # over all episodes; bounds the memory that planning takes


class Runner:
    """An agent in an environment. It compiles once, and then takes any parameters.

    Whole episodes run on the device if the env can be traced there, and are stepped from the host otherwise.
    """

    def __init__(self, environment: Environment, agent: Agent, repeat: int, budget: int) -> None:
        """`budget` is the most model steps that one decision takes."""
        self.agent = agent
        self.controller = Controller(agent)
        self._repeat = repeat
        self.device: DeviceDriver | None = None
        env = environment.jax_env or environment.task_env
        if env and environment.on_device and not self.controller.on_host:
            at_once = min(max(_MODEL_STEPS_AT_ONCE // budget, 1), MOST_AT_ONCE)
            self.device = DeviceDriver(env, agent, repeat, at_once)

    def driver(self, envs: HostEnvs, drawn: float = math.inf, slots: int | None = None) -> Driver:
        """Images are drawn in the first `drawn` episodes only. A device plays `slots` episodes at a time."""
        if self.device:
            return self.device.with_slots(slots) if slots else self.device
        return HostDriver(envs, self.controller, self._repeat, drawn)

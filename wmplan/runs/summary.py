"""summary.json."""

from typing import NotRequired, TypedDict

from wmplan.core.machine import Machine
from wmplan.envs.environment import DataInfo


class RunMachine(Machine):
    seeds_together: int  # that trained in one process


class RunInfo(TypedDict):
    """A summary without its axes, each of which adds a key of its own name."""

    format: int
    env: str
    seed: int
    folder: str
    model: str
    agent: str
    env_steps: int
    agent_steps: int
    updates: int
    diverged_episodes: int
    resumed_from_env_steps: int
    wall_seconds: float
    environment: RunMachine
    channels: list[str]
    data: NotRequired[DataInfo]
    eval_env_steps: int
    warnings: list[str]

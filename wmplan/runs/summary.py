"""The part of summary.json that describes the run."""

from typing import Literal, NotRequired, TypedDict

from wmplan.core.machine import Machine
from wmplan.envs.environment import DataInfo


class RunMachine(Machine):
    seeds_together: int  # the number of seeds that trained in this process


Label = Literal["fit to act on", "better than random", "not fit to act on", "undecided"]
Blame = Literal["model", "planner", "both"]


class Verdict(TypedDict):
    """docs/verdict.md states the rules."""

    label: Label  # a migrated verdict's has a suffix
    reasons: list[str]
    model_helps: bool | None  # whether a gain over the controls is owed to the model; None if that is open
    horizon: int | None  # agent steps up to which decisions are good; None if not measured
    blame: Blame | None  # None if nothing fell short, or the evidence does not say


CalibrationTrial = TypedDict(
    "CalibrationTrial",
    {"multiplier": float, "cost": float, "return": float, "kept": bool},  # means over validation episodes
)


class Calibration(TypedDict):
    cost_budget: float
    multiplier: float  # on objective.collision_weight
    kept: bool  # whether any trial kept the budget
    trials: list[CalibrationTrial]


class OutsideInfo(TypedDict):
    """What a run's summary says of a model that was trained elsewhere."""

    fingerprint: str  # a digest of its outputs on the run's first test cases
    predicts: list[str]  # the keys that `predict` returns
    context: int | None  # None for the whole episode so far
    stochastic: bool
    reference_episodes: int  # of random actions; errors are in their standard deviations


class RunInfo(TypedDict):
    """A summary without its axes, each of which adds a key of its own name."""

    format: int
    env: str
    seed: int
    folder: str
    model: str  # model.kind
    agent: str  # agent.planner
    env_steps: int  # taken in training
    agent_steps: int
    updates: int
    diverged_episodes: int  # in training
    resumed_from_env_steps: int  # 0 if the run was not resumed
    wall_seconds: float
    environment: RunMachine
    channels: list[str]  # the names of the observation's channels
    data: NotRequired[DataInfo]  # only for an offline run
    outside: NotRequired[OutsideInfo]  # only for a model that was trained elsewhere
    calibration: NotRequired[Calibration]  # only under a cost budget
    eval_env_steps: int  # taken in validation and the final test
    warnings: list[str]
    verdict: NotRequired[Verdict]  # added last, since it rests on the axes

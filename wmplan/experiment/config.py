"""The experiment file: its keys and defaults. docs/configuration.md explains each."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from wmplan.agents.actor_critic import ActorConfig
from wmplan.agents.objective import Objective
from wmplan.core.options import Count, NonNegative, Whole
from wmplan.core.seeds import MAX_EPISODES
from wmplan.data.datasets.options import DataConfig
from wmplan.evaluation.footage.options import VideoConfig
from wmplan.training.trainer import TrainConfig

MAX_HORIZON, MAX_BUDGET = 500, 10_000_000
Horizon = Annotated[int, Meta(ge=1, le=MAX_HORIZON)]
Episodes = Annotated[int, Meta(ge=1, le=MAX_EPISODES)]
Cases = Annotated[int, Meta(ge=2, le=2000)]
Factors = Annotated[tuple[Annotated[float, Meta(ge=0.01, le=100)], ...], Meta(max_length=32)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class EnvConfig(Table, frozen=True):
    id: str = "pillars"
    action_repeat: Count = 1
    num_envs: Annotated[int, Meta(ge=1, le=4096)] = 16
    backend: Literal["auto", "c", "mjx"] = "auto"
    max_steps: Whole = 0  # 0 keeps the env's own limit
    tolerance: NonNegative = 0.0  # 0 keeps the task's own
    # The rest applies to Gymnasium envs only.
    success_key: str = ""  # empty: "success", then "is_success"
    collision_key: str = ""  # empty: "collision"
    clearance_key: str = ""
    action_low: float | list[float] = field(default_factory=list)
    action_high: float | list[float] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    # These apply to every kind of env.
    pixels: bool = False
    image_size: Annotated[int, Meta(ge=16, le=256, multiple_of=16)] = 64
    camera: str = ""  # empty: the scene's first, or the usual one for the task


class ModelConfig(Table, frozen=True):
    kind: str = "rssm"
    precision: Literal["float32", "bfloat16"] = "float32"  # of the products in hidden layers


class AgentConfig(Table, frozen=True):
    planner: str = "cem"
    horizon: Horizon = 10
    budget: Annotated[int, Meta(ge=1, le=MAX_BUDGET)] = 1920  # model steps for a decision


class EvalConfig(Table, frozen=True):
    episodes: Episodes = 200
    every: Count = 5_000  # env steps between validations
    validation_episodes: Episodes = 32
    horizon: Horizon = 20  # of the fidelity curves
    pairs: Cases = 200  # of clips, for each kind of violation
    questions: Cases = 400  # of each kind
    puzzles: Cases = 60  # within templates, and as many across


class ShiftConfig(Table, frozen=True):
    mass: Factors = (0.5, 2.0, 4.0)
    friction: Factors = (0.25, 0.5, 2.0)
    noise: Annotated[tuple[NonNegative, ...], Meta(max_length=32)] = (0.02, 0.05, 0.2)
    layout: Factors = (0.7, 0.85, 1.2)
    episodes: Episodes = 50  # at each point
    pairs: Cases = 100


class RolesConfig(Table, frozen=True):
    trajectories: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=5000)], ...], Meta(min_length=1, max_length=16)
    ] = (10, 30, 100)
    updates: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_000  # of each small network


class QualifyConfig(Table, frozen=True):
    """Thresholds by the dotted name of a figure."""

    at_least: dict[str, Any] = field(default_factory=dict)
    at_most: dict[str, Any] = field(default_factory=dict)


class LogConfig(Table, frozen=True):
    tensorboard: bool = False


class Config(Table, frozen=True):
    format: Literal[1] = 1
    description: str = ""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    env: EnvConfig = EnvConfig()
    model: ModelConfig = ModelConfig()
    agent: AgentConfig = AgentConfig()
    objective: Objective = Objective()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    # Options by model kind and by planner name.
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    planners: dict[str, dict[str, Any]] = field(default_factory=dict)
    actor: ActorConfig = ActorConfig()
    name: str = ""  # of the agent, in reports
    log: LogConfig = LogConfig()
    shift: ShiftConfig = ShiftConfig()
    qualify: QualifyConfig = field(default_factory=QualifyConfig)
    data: DataConfig = DataConfig()
    roles: RolesConfig = RolesConfig()
    video: VideoConfig = VideoConfig()

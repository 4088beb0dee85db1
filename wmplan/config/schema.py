"""An experiment's keys, their defaults, and when each may change. docs/configuration.md explains them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from wmplan import registry
from wmplan.agents.actor_critic import ActorConfig
from wmplan.agents.objective import Objective
from wmplan.core.options import Count, NonNegative, Positive, Rule, Whole
from wmplan.core.seeds import MAX_EPISODES
from wmplan.core.tables import RawTable
from wmplan.data.datasets.options import DataConfig
from wmplan.envs.config import EnvConfig
from wmplan.envs.goals.config import GoalConfig
from wmplan.training.config import TrainConfig

MAX_HORIZON = 500
MAX_BUDGET = 10_000_000
Horizon = Annotated[int, Meta(ge=1, le=MAX_HORIZON)]
Episodes = Annotated[int, Meta(ge=1, le=MAX_EPISODES)]
Cases = Annotated[int, Meta(ge=2, le=2000)]
_VALIDATION = Rule.SCORING & ~Rule.RESUME  # a resumed run's learning curve must go on as it began


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ModelConfig(Table, frozen=True):
    kind: str = "rssm"
    precision: Annotated[Literal["float32", "bfloat16"], Rule.EVALUATE] = "float32"  # of hidden layers
    outside: bool = False  # `assess` sets it: `kind` was trained elsewhere. The keys below need it.
    python: Annotated[str, Rule.SCORING] = ""  # an interpreter to run the model in; empty means this process
    timeout: Annotated[Positive, Rule.SCORING] = 120.0  # seconds for one answer from that interpreter
    max_batch: Annotated[Whole, Rule.SCORING] = 0  # plans in one call of `predict`; 0 goes by their size
    tolerance: Annotated[NonNegative, Rule.SCORING] = 1e-4  # a relative change in outputs that is rounding


class AgentConfig(Table, frozen=True):
    planner: str = "cem"
    horizon: Horizon = 10
    budget: Annotated[int, Meta(ge=1, le=MAX_BUDGET)] = 1920  # model steps for a decision


class EvalConfig(Table, frozen=True):
    episodes: Episodes = 200
    every: Annotated[Count, _VALIDATION] = 5_000  # env steps between validations
    validation_episodes: Annotated[Episodes, _VALIDATION] = 32
    horizon: Annotated[Horizon, _VALIDATION] = 20  # of the fidelity curves
    pairs: Cases = 200  # of clips, for each kind of violation
    questions: Cases = 400  # of each kind
    puzzles: Cases = 60  # within templates, and as many across
    axes: str | list[str] = field(default_factory=list)  # scored after training, beside the usual ones


class QualifyConfig(Table, frozen=True):
    """Thresholds by the dotted name of a figure."""

    at_least: RawTable = field(default_factory=dict)
    at_most: RawTable = field(default_factory=dict)


class LogConfig(Table, frozen=True):
    tensorboard: bool = False


class Config(Table, frozen=True):
    format: Literal[2] = 2
    description: Annotated[str, Rule.BOOKKEEPING] = ""
    seed: Annotated[int, Meta(ge=0, lt=2**32), Rule.COMPARE | Rule.REPORT] = 0
    env: EnvConfig = EnvConfig()
    model: ModelConfig = ModelConfig()
    agent: Annotated[AgentConfig, Rule.EVALUATE] = AgentConfig()
    objective: Annotated[Objective, Rule.EVALUATE] = Objective()
    train: TrainConfig = TrainConfig()
    eval: Annotated[EvalConfig, Rule.SCORING] = EvalConfig()
    # The options of each model, planner and axis, by its name. Its class declares their types.
    models: dict[str, RawTable] = field(default_factory=dict)
    planners: Annotated[dict[str, RawTable], Rule.EVALUATE] = field(default_factory=dict)
    axes: Annotated[dict[str, RawTable], Rule.SCORING] = field(default_factory=dict)
    actor: ActorConfig = ActorConfig()
    name: Annotated[str, Rule.COMPARE] = ""  # of the agent, in reports
    log: Annotated[LogConfig, Rule.BOOKKEEPING] = LogConfig()
    qualify: Annotated[QualifyConfig, Rule.SCORING] = field(default_factory=QualifyConfig)
    # The episodes that these keys give are checked against the checkpoint's digest of them.
    data: Annotated[DataConfig, Rule.RESUME | Rule.EVALUATE] = DataConfig()
    goals: GoalConfig = GoalConfig()


def as_table(config: Config) -> RawTable:
    """As a file has it: each built-in axis that has settings is a table of its own."""
    table = msgspec.to_builtins(config)
    own = table.pop("axes")
    if config.goals == GoalConfig():
        del table["goals"]
    built_in = {axis: settings for axis in registry.BUILT_IN["axis"] if (settings := own.pop(axis, None))}
    return table | built_in | ({"axes": own} if own else {})

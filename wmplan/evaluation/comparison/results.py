"""What `wmplan.compare` returns, which is also compare.json."""

from typing import Literal, NotRequired, TypedDict

from wmplan.core.tables import RawTable
from wmplan.evaluation.comparison.choices import ModelDecisions
from wmplan.evaluation.comparison.errors import SharedError
from wmplan.evaluation.comparison.exploitation import Exploitation
from wmplan.evaluation.comparison.paired import PairedDifference, Shortfall
from wmplan.evaluation.utility.scores import UtilityFigures
from wmplan.runs.summary import Calibration, Verdict

Setting = Literal["horizon", "budget"]


class PlannerFigures(UtilityFigures):
    model_steps: int  # for one decision
    latency_ms: float  # the median time of one decision


class PlannerSetting(TypedDict):
    planner: str
    budget: int
    horizon: int


class SettingFigures(PlannerSetting, PlannerFigures):
    """A planner's figures at one budget and horizon."""


class SweepPoint(SettingFigures):
    row: str  # the name in `utility` of the row that it varies
    plans: int | None  # scored for a decision
    beats: list[str] | None  # the rows that it is established to beat there


class Effect(TypedDict):
    """Every pair of one row's horizons, or of its budgets. The intervals hold together at 95%."""

    setting: Setting
    row: str
    paired: list[PairedDifference]  # `a` and `b` are labels such as "horizon 5"


class CostPoint(PlannerFigures):
    """A planner's figures under one cost budget."""

    row: str
    planner: str
    cost_budget: float
    calibrations: list[Calibration]  # by run


class ComparedRun(TypedDict):
    seed: int
    env_steps: int


class ComparedModel(TypedDict):
    kind: str
    folders: list[str]
    seeds: list[int]  # of its runs
    env_steps: int  # trained
    rows: dict[str, PlannerSetting]  # by their names in `utility`; empty for a model without a reward
    error: SharedError | None
    lead: str | None  # the row whose decisions were scored
    decisions: ModelDecisions | None


class ComparedCheckpoint(TypedDict):
    """Of several seeds, the counts are those of the first."""

    model: str  # its name in `models`
    of: str  # the name of the run
    updates: int
    env_steps: int


class Comparison(TypedDict):
    """Of several models, `agent`, `runs`, `budget`, `horizon` and `objective` are those of the first."""

    format: int
    conclusion: list[str]  # sentences
    env: str
    folder: str
    agent: str  # the planner that the runs were trained with
    runs: list[ComparedRun]
    unit: str  # what the intervals are over: "episode" or "training seed"
    split: str  # "test" or "validation"
    budget: int  # the most model steps for one decision
    horizon: int
    objective: RawTable
    planners: dict[str, RawTable]  # the options of each
    utility: dict[str, PlannerFigures]
    paired: list[PairedDifference]
    shortfall: Shortfall | None  # None unless both the runs' own planner and the oracle were compared
    exploitation: dict[str, Exploitation]
    sweep: list[SweepPoint]
    smallest_budget: dict[str, int | None]  # that reached the target safe success, if any did
    policies: dict[str, str]  # by row, its module:object
    warnings: list[str]
    plans: NotRequired[int]  # for a decision, only if that was fixed
    effects: NotRequired[list[Effect]]  # only with a sweep
    checkpoints: NotRequired[list[ComparedCheckpoint]]  # only on request; in the order of training
    cost_sweep: NotRequired[list[CostPoint]]  # only if cost budgets were swept
    models: NotRequired[dict[str, ComparedModel]]  # only if there are several
    exported: NotRequired[str]  # the folder of its figures and tables, if they were exported
    verdict: NotRequired[Verdict]  # only for one run, if its own planner and the oracle were compared

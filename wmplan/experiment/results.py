"""The records of a run that hold scores. They are plain dicts at run time."""

from typing import NotRequired, TypedDict

from wmplan.evaluation.controls.axis import ByControl
from wmplan.evaluation.decisions.results import DecisionScores
from wmplan.evaluation.fidelity.curves import FidelityScores
from wmplan.evaluation.goals.results import GoalScores
from wmplan.evaluation.plausibility.scores import ByKind
from wmplan.evaluation.utility.axis import ByAgent
from wmplan.report.axes import Qualification
from wmplan.runs.summary import RunInfo
from wmplan.training.metrics import RoundMetrics


class Summary(RunInfo):
    """What `wmplan.run` returns, and summary.json. Each axis in eval.axes adds a key of its own name."""

    utility: ByAgent
    controls: ByControl  # empty without an env or a goal
    decisions: DecisionScores | None
    fidelity: FidelityScores | None  # None if no episode was usable, or no channel varies
    plausibility: ByKind
    goals: NotRequired[GoalScores]  # only in goal reaching
    qualification: NotRequired[Qualification]  # only if the config has thresholds


class MetricsRow(RoundMetrics):
    """A row of metrics.jsonl. Only a round that ended with a validation has the keys below."""

    eval_env_steps: NotRequired[int]  # taken by this validation
    utility: NotRequired[ByAgent]
    fidelity: NotRequired[FidelityScores | None]


class TimingRow(TypedDict):
    """A row of timings.jsonl. Times are kept apart so that metrics.jsonl is identical in repeats of a run."""

    env_steps: int
    wall_seconds: float  # since the run first started, without the time between resumes

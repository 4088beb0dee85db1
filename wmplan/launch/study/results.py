"""The results of a study, and the correlations that follow from its leaderboard."""

from typing import Literal, NotRequired, TypedDict

from wmplan import metrics
from wmplan.evaluation.axis import NotApplicable
from wmplan.evaluation.fidelity.curves import ErrorCurves
from wmplan.evaluation.plausibility.scores import ByKind
from wmplan.evaluation.roles.results import PolicyFigures
from wmplan.evaluation.video.results import ImaginedScores
from wmplan.metrics.intervals import Interval

Role = Literal["utility", "data_engine"]
ROLES: tuple[Role, ...] = ("utility", "data_engine")
Target = Literal["safe_success", "success", "return"]
# For each role, the target is the first of these figures that every model has.
_TARGETS: dict[Role, tuple[Target, ...]] = {
    "utility": ("safe_success", "success", "return"),
    "data_engine": ("success", "return"),
}


class ProxyMetric(TypedDict):
    """A metric that needs no policy to be run in the real env."""

    axis: str
    value: float
    lower_is_better: bool
    backbone: str | None


class _Scores(TypedDict):
    utility: PolicyFigures  # of the model's planner, in the real env
    data_engine: PolicyFigures  # of a policy cloned from imagined trajectories, in the real env
    cheap: dict[str, ProxyMetric]


class ModelScores(_Scores):
    """What a file under scores/ holds."""

    format: int
    fidelity: ErrorCurves | None
    plausibility: ByKind
    video: ImaginedScores | NotApplicable


class LeaderboardRow(_Scores):
    name: str
    run: str
    checkpoint: int
    scores: str  # the name of the file with its `ModelScores`


class Correlations(TypedDict):
    pearson: Interval | None
    spearman: Interval | None


class Predictor(TypedDict):
    """How a proxy metric, signed so that more is better, correlates over models with each role's target."""

    axis: str
    backbone: str | None
    models: int
    utility: Correlations
    data_engine: Correlations


class Findings(TypedDict):
    targets: dict[Role, Target]  # the real figure that the proxy metrics should predict
    correlations: dict[str, Predictor]  # by proxy metric
    best: dict[Role, str | None]  # the proxy metric with the highest Spearman correlation


class StudyResult(Findings):
    format: int
    folder: str
    env: str
    seed: int
    trajectories: int  # that the data engine imagined
    models: list[LeaderboardRow]
    warnings: list[str]
    wall_seconds: float
    report: NotRequired[str]  # returned, but not stored in study.json


def target_of(row: LeaderboardRow, role: Role, targets: dict[Role, Target]) -> Interval:
    interval = row[role][targets[role]]
    assert interval, "a target is a figure that every model has"
    return interval


def findings(rows: list[LeaderboardRow]) -> Findings:
    targets = {
        role: next(name for name in names if all(row[role][name] for row in rows))
        for role, names in _TARGETS.items()
    }
    predictors = {name: _predictor(name, rows, targets) for name in rows[0]["cheap"]}

    def best(role: Role) -> str | None:
        found = {name: own["mean"] for name, p in predictors.items() if (own := p[role]["spearman"])}
        return max(found, key=found.__getitem__, default=None)

    return {"targets": targets, "correlations": predictors, "best": {role: best(role) for role in ROLES}}


def _predictor(name: str, rows: list[LeaderboardRow], targets: dict[Role, Target]) -> Predictor:
    metric = rows[0]["cheap"][name]
    rows = [row for row in rows if name in row["cheap"]]
    values = [row["cheap"][name]["value"] * (-1 if metric["lower_is_better"] else 1) for row in rows]

    def correlations(role: Role) -> Correlations:
        real = [target_of(row, role, targets)["mean"] for row in rows]
        return {"pearson": metrics.pearson(values, real), "spearman": metrics.spearman(values, real)}

    return {
        "axis": metric["axis"],
        "backbone": metric["backbone"],
        "models": len(rows),
        "utility": correlations("utility"),
        "data_engine": correlations("data_engine"),
    }


def csv_row(row: LeaderboardRow, targets: dict[Role, Target]) -> dict[str, object]:
    real = {f"{role}_{target}": target_of(row, role, targets)["mean"] for role, target in targets.items()}
    return {"model": row["name"], **real, **{name: metric["value"] for name, metric in row["cheap"].items()}}

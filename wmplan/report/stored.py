"""What a report reads from one run folder."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NotRequired, TypedDict

from wmplan import catalog
from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable, leaves
from wmplan.metrics.intervals import Interval
from wmplan.report.aggregate.curves import SCORES, Point, Seed
from wmplan.report.axes import Scores
from wmplan.runs.folder import RunFolder
from wmplan.runs.migrations.configs import upgrade_stored
from wmplan.runs.summary import RunInfo
from wmplan.training.metrics import RoundMetrics

_NEEDED = ("seed", "env.id", "model.kind", "agent.planner", "train.env_steps")

# The axes own the full types of their results. These two hold only the keys that training curves need.
Outcomes = TypedDict(
    "Outcomes",
    {
        "episodes": int,
        "success": Interval | None,
        "collision": Interval | None,
        "safe_success": Interval | None,
        "return": Interval | None,
        "cost": Interval | None,
    },
)


class RmseCurve(TypedDict):
    rmse: list[float]  # at the horizons 1, 2, ...


class StoredRow(RoundMetrics):
    """A row of metrics.jsonl. Only a round that ended with a validation has the keys below."""

    utility: NotRequired[dict[str, Outcomes]]  # one entry, under the name of the planner
    fidelity: NotRequired[RmseCurve | None]


class StoredSummary(RunInfo):
    utility: dict[str, Outcomes]


class Evaluated(TypedDict):
    """The model and the settings that an evaluation scored."""

    env: str
    seed: int
    weights: str  # their digest
    env_steps: int
    changed: RawTable  # the settings that differ from the run's, by dotted key


class SavedEvaluation(TypedDict):
    """evaluation.json."""

    format: int
    of: Evaluated
    axes: Scores


class Run(NamedTuple):
    folder: RunFolder
    settings: RawTable  # by dotted key
    history: list[StoredRow]
    summary: StoredSummary | None  # None while the run is unfinished
    seed: Seed

    @property
    def env_steps(self) -> int:
        return self.history[-1]["env_steps"] if self.history else 0


@contextmanager
def reading(folder: RunFolder) -> Iterator[None]:
    """Turns an error caused by malformed results into an `InputError` that names the folder."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"The results in {folder.path} are damaged: the entry {error} is missing.") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"The results in {folder.path} are damaged: {error}.") from None


def read_run(folder: RunFolder) -> Run:
    settings = dict(leaves(upgrade_stored(catalog.read_toml(RunFolder.existing(folder.path).config))))
    if not (offline := settings.get("data.source")):
        settings = {key: value for key, value in settings.items() if not key.startswith("data.")}
    if missing := [key for key in _NEEDED if key not in settings]:
        raise InputError(f"{folder.config} is damaged: it has no {missing[0]}.")
    with reading(folder):
        history = folder.read_lines("metrics.jsonl")
        summary = folder.read_json("summary.json")
        if summary and not _is_current(summary, history, settings, folder):
            summary = None
        times = {row["env_steps"]: row["wall_seconds"] for row in folder.read_lines("timings.jsonl")}
        # An offline run has no curve against env steps, since it takes none.
        validations = [] if offline else [row for row in history if "utility" in row]
        curve = [_point(row, times.get(row["env_steps"])) for row in validations]
        test = _point(summary, summary["wall_seconds"]) if summary else None
        training = tuple(
            Point(row["env_steps"], times.get(row["env_steps"]), {"return": float(row["train_return"])})
            for row in history
            if settings.get("train.interleaved") and row["train_return"] is not None
        )
        seed = Seed(int(settings["seed"]), curve, test, bool(test), training)
        return Run(folder, settings, history, summary, seed)


def _is_current(summary: RawTable, history: list[RawTable], settings: RawTable, folder: RunFolder) -> bool:
    """Raising a finished run's budget leaves its old summary in place."""
    offline = settings.get("data.source")
    count, budget = ("updates", "data.updates") if offline else ("env_steps", "train.env_steps")
    if not summary[count]:  # an assessment trains nothing, so it has no budget
        return True
    is_whole = bool(history) and not folder.ends_in_half_a_line("metrics.jsonl")
    return is_whole and history[-1][count] == summary[count] >= settings[budget]


def _point(row: StoredRow | StoredSummary, wall_seconds: float | None) -> Point:
    (utility,) = row["utility"].values()
    intervals = {name: utility[name] for name in SCORES}
    scores: dict[str, float] = {name: float(own["mean"]) for name, own in intervals.items() if own}
    if "safe_success" in scores:
        scores.pop("success", None)
    if not all(map(math.isfinite, scores.values())):
        raise ValueError(f"a score at {row['env_steps']} env steps is not finite")
    return Point(int(row["env_steps"]), None if wall_seconds is None else float(wall_seconds), scores)

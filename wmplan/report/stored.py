"""What a report reads from one run folder."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from wmplan import catalog
from wmplan.core.errors import InputError
from wmplan.core.tables import leaves
from wmplan.report.aggregate.curves import SCORES, Point, Seed
from wmplan.runs.folder import RunFolder

# What a run had when its config does not say. Any other absent key is unknown, and equals nothing.
_WHEN_ABSENT: dict[str, Any] = {
    "name": "",
    "env.pixels": False,
    "env.action_repeat": 1,
    "train.solid": True,
    "train.reckless": 0.0,
    "model.precision": "float32",
}
_RSSM_WHEN_ABSENT = {"models.rssm.contacts": False, "models.rssm.max_std": 2.0}
_NEEDED = ("seed", "env.id", "model.kind", "agent.planner", "train.env_steps")


class Run(NamedTuple):
    folder: RunFolder
    settings: dict[str, Any]  # by dotted key
    history: list[dict[str, Any]]
    summary: dict[str, Any] | None  # None while the run is unfinished
    seed: Seed

    @property
    def env_steps(self) -> int:
        return self.history[-1]["env_steps"] if self.history else 0


@contextmanager
def reading(folder: RunFolder) -> Iterator[None]:
    """Names the folder whose files do not hold what they should."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"The results in {folder.path} are damaged: the entry {error} is missing.") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"The results in {folder.path} are damaged: {error}.") from None


def read_run(folder: RunFolder) -> Run:
    settings = _WHEN_ABSENT | dict(leaves(catalog.read_toml(RunFolder.existing(folder.path).config)))
    if "models.rssm.deter" in settings:
        settings = _RSSM_WHEN_ABSENT | settings
    if not (offline := settings.get("data.source")):
        settings = {key: value for key, value in settings.items() if not key.startswith("data.")}
    if missing := [key for key in _NEEDED if key not in settings]:
        raise InputError(f"{folder.config} is damaged: it has no {missing[0]}.")
    with reading(folder):
        summary, history = folder.read_json("summary.json"), folder.read_lines("metrics.jsonl")
        # A summary stays behind when a finished run's budget is raised.
        count, budget = ("updates", "data.updates") if offline else ("env_steps", "train.env_steps")
        if summary and not (
            history
            and history[-1][count] == summary[count] >= settings[budget]
            and not folder.ends_in_half_a_line("metrics.jsonl")
        ):
            summary = None
        times = {row["env_steps"]: row["wall_seconds"] for row in folder.read_lines("timings.jsonl")}
        validations = [] if offline else [row for row in history if "utility" in row]  # all at 0 env steps
        curve = [_point(row, times.get(row["env_steps"])) for row in validations]
        test = _point(summary, summary["wall_seconds"]) if summary else None
        return Run(folder, settings, history, summary, Seed(int(settings["seed"]), curve, test, bool(test)))


def _point(row: dict[str, Any], wall_seconds: float | None) -> Point:
    (utility,) = row["utility"].values()
    scores = {name: float(utility[name]["mean"]) for name in SCORES if utility[name]}
    if not all(map(math.isfinite, scores.values())):
        raise ValueError(f"a score at {row['env_steps']} env steps is not finite")
    return Point(int(row["env_steps"]), None if wall_seconds is None else float(wall_seconds), scores)

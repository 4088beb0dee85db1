"""`wmplan compare`: planners against one frozen model."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path

import msgspec
import numpy as np

from wmplan import registry
from wmplan.config.loading import with_overrides
from wmplan.config.overrides import Overrides, listed
from wmplan.config.rules import Difference, differences
from wmplan.config.schema import Config
from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import accepting_objects
from wmplan.core.options import Rule
from wmplan.core.protocols import Planner
from wmplan.core.seeds import Stream
from wmplan.core.tables import RawTable
from wmplan.envs.environment import Environment
from wmplan.evaluation.comparison import paired
from wmplan.evaluation.comparison.results import Comparison, SweepPoint
from wmplan.experiment import assembly
from wmplan.experiment.entries import Entry, EntryScorer
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

PlannerName = str | Callable[..., Planner]
MAX_SWEEP_POINTS = 500
TARGET_SAFE_SUCCESS = 0.9  # a sweep reports the smallest budget that reaches it
_SPLITS = {"test": Stream.TEST, "validation": Stream.VALIDATION}


@accepting_objects()
def compare(
    run: str | Path | Sequence[str | Path],
    planners: PlannerName | Sequence[PlannerName] | None = None,
    episodes: int | None = None,
    budget: int | None = None,
    *,
    budgets: str | Sequence[int] | None = None,
    horizons: str | Sequence[int] | None = None,
    overrides: Overrides = (),
    split: str = "test",
    out: str | Path | None = None,
    quiet: bool = False,
) -> Comparison:
    """Compares planners against one frozen model, or against one for each seed.

    Every planner gets the same checkpoint, episode seeds, bounds, objective and budget.

    Several runs must be seeds of one experiment. `budgets` and `horizons` add a sweep over their
    product. Results are written to `out`, by default the first run's folder.
    """
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    given = {"eval.episodes": episodes, "agent.budget": budget}
    flags = {key: value for key, value in given.items() if value is not None}
    runs = [open_run(path, overrides, flags) for path in ([run] if isinstance(run, str | Path) else run)]
    _check_replicates(runs)
    config, environment, model = runs[0].config, runs[0].environment(), runs[0].model
    names = listed(planners) or _default_names(config, environment)

    def entry(name: str, changes: RawTable) -> Entry:
        changed = with_overrides(config, changes)
        return Entry(name, changed, assembly.make_agent(changed, environment, model, name))

    # Every agent is built before any plays, so that a bad one is refused at once.
    table = [entry(name, {}) for name in names]
    sweep = [entry(*point) for point in _sweep_points(config, names, listed(budgets), listed(horizons))]
    folder = (RunFolder(out) if out else runs[0].folder).writable()
    with closing(environment.make_envs()) as envs:
        scorer = EntryScorer(runs, environment, envs, _SPLITS[split], quiet)
        results = {entry.name: scorer.score(entry, audit=True) for entry in table}
        points: list[SweepPoint] = []
        for point in sweep:
            result = results[point.name] if point.config == config else scorer.score(point, audit=False)
            points.append({**point.setting, **result.figures})
    rows, own = {name: result.rows for name, result in results.items()}, config.agent.planner
    comparison: Comparison = {
        "format": FORMAT,
        "env": config.env.id,
        "folder": str(folder.path),
        "agent": own,
        "runs": [{"seed": run.config.seed, "env_steps": run.env_steps} for run in runs],
        "unit": "episode" if len(runs) == 1 else "training seed",
        "split": split,
        "budget": config.agent.budget,
        "horizon": config.agent.horizon,
        "objective": msgspec.to_builtins(config.objective),
        "planners": {
            name: assembly.planner_options(config, name) for name in names if name not in assembly.REFERENCES
        },
        "utility": {name: result.figures for name, result in results.items()},
        "paired": paired.paired(rows),
        "shortfall": paired.shortfall(rows[own], rows["oracle"]) if {own, "oracle"} <= rows.keys() else None,
        "exploitation": {
            name: result.exploitation for name, result in results.items() if result.exploitation
        },
        "sweep": points,
        "smallest_budget": _smallest_budgets(points),
    }
    folder.write_json("compare.json", comparison)
    folder.write_csv(
        "compare.csv",
        [
            {"agent": name, "run_seed": run.config.seed, **row}
            for name in rows
            for run, run_rows in zip(runs, rows[name], strict=True)
            for row in run_rows
        ],
    )
    write_report([folder.path])
    return comparison


def _check_replicates(runs: list[StoredRun]) -> None:
    if not runs:
        raise InputError("Name at least one run to compare planners on.")
    first, seeds = runs[0], [run.config.seed for run in runs]
    for run in runs[1:]:
        changed = differences(first.config, run.config, unless=Rule.COMPARE)
        if (digest := first.checkpoint.record.get("data")) and digest == run.checkpoint.record.get("data"):
            changed.pop("data.source", None)  # the same data under another path
        if run.env_steps != first.env_steps:
            changed["the env steps trained"] = Difference(first.env_steps, run.env_steps)
        for key, (a, b) in changed.items():
            raise InputError(
                f"{first.folder.path} and {run.folder.path} are not seeds of one experiment: they differ in "
                f"{key} ({a!r} and {b!r}). Compare each on its own."
            )
    if len(set(seeds)) < len(seeds):
        raise InputError(f"The runs have the seeds {seeds}. A repeated seed is no replication: leave it out.")


def _default_names(config: Config, environment: Environment) -> list[str]:
    """Every built-in planner and reference row that can work here, and the run's own planner."""
    own = config.agent.planner
    names = dict.fromkeys([*registry.BUILT_IN["planner"], own, *assembly.REFERENCES])
    if environment.spec.actions.discrete:
        del names["gradient"]
    if not config.actor.enabled:
        del names["policy"], names["guided"]
    if environment.task_env is None or assembly.needs_gradient(own) or assembly.needs_actor(own):
        del names["oracle"]
    return list(names)


def _sweep_points(
    config: Config, names: list[str], budgets: list[str], horizons: list[str]
) -> list[tuple[str, RawTable]]:
    if not budgets and not horizons:
        return []
    axes = (
        [name for name in names if name not in ("random", "policy")],
        horizons or [str(config.agent.horizon)],
        budgets or [str(config.agent.budget)],
    )
    if (count := np.prod([len(axis) for axis in axes])) > MAX_SWEEP_POINTS:
        raise InputError(f"The sweep has {count} points; the limit is {MAX_SWEEP_POINTS}.")
    return [
        (name, {"agent.horizon": horizon, "agent.budget": budget}) for name, horizon, budget in product(*axes)
    ]


def _smallest_budgets(points: list[SweepPoint]) -> dict[str, int | None]:
    """For each planner, the smallest budget that reached the target at any horizon, or None."""
    rates = [(point, rate["mean"]) for point in points if (rate := point["safe_success"])]
    good = [point for point, rate in rates if rate >= TARGET_SAFE_SUCCESS]
    names = dict.fromkeys(point["planner"] for point, _ in rates)
    return {name: min((p["budget"] for p in good if p["planner"] == name), default=None) for name in names}

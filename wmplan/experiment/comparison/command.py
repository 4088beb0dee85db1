"""Checks the arguments of a comparison, plays it, and writes its files."""

from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from wmplan.config.overrides import Overrides, listed, nested
from wmplan.core import progress
from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import accepting_objects
from wmplan.core.protocols import Planner
from wmplan.core.seeds import Stream
from wmplan.core.tables import leaves
from wmplan.evaluation.comparison.conclusion import conclude
from wmplan.evaluation.comparison.policies import policy_names
from wmplan.evaluation.comparison.report import check_export, write_export
from wmplan.evaluation.comparison.results import Comparison
from wmplan.experiment.comparison.contenders import at_checkpoints, open_contenders
from wmplan.experiment.comparison.episodes import episode_table
from wmplan.experiment.comparison.plan import Plan, Sweeps, make_plan
from wmplan.experiment.comparison.playing import playing
from wmplan.experiment.comparison.summary import summarise
from wmplan.report.page import write_report
from wmplan.runs.folder import RunFolder

PlannerName = str | Callable[..., Planner]
_FILES = ("compare.json", "compare.csv")
_SPLITS = {"test": Stream.TEST, "validation": Stream.VALIDATION}


@accepting_objects()
def compare(
    run: str | Path | Sequence[str | Path],
    planners: PlannerName | Sequence[PlannerName] | None = None,
    episodes: int | None = None,
    budget: int | None = None,
    *,
    policies: Any = None,
    checkpoints: int | None = None,
    budgets: str | Sequence[int] | None = None,
    horizons: str | Sequence[int] | None = None,
    plans: int | None = None,
    cost_budgets: str | Sequence[float] | None = None,
    overrides: Overrides = (),
    split: str = "test",
    out: str | Path | None = None,
    export: str | Path | None = None,
    quiet: bool = False,
) -> Comparison:
    """Compares planners on one model, or models on one task, with any policies beside them.

    Every row meets the same episodes. On one model, planners also share its bounds, objective and budget.

    Runs that are seeds of one experiment count as one model. With `checkpoints`, each model is played at that
    many points of its training. `policies` is one, a list, or a dict by name. `budgets` and `horizons` add a
    sweep over their product, and `cost_budgets` one over objective.cost_budget. With `plans`, every horizon
    gets the budget for that many plans.

    Results are written to `out`, by default the first run's folder, and those of the comparison before move
    to earlier/ there. `export` is a folder for the figures as PDF and PNG, and for the tables.
    """
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    checkpoints = _count("--checkpoints", checkpoints, least=2)
    plans = _count("--plans", plans, least=1)
    sweeps = Sweeps(listed(horizons), listed(budgets), listed(cost_budgets), plans)
    _check_one_budget(sweeps, budget, overrides)
    given = {"eval.episodes": episodes, "agent.budget": budget}
    flags = {key: value for key, value in given.items() if value is not None}
    models, warnings = open_contenders([run] if isinstance(run, str | Path) else run, overrides, flags, plans)
    if checkpoints:
        models = at_checkpoints(models, checkpoints)
    plan = make_plan(models, listed(planners), policy_names(policies), sweeps)
    folder = _checked_destination(plan, out, export)

    with playing(plan, _SPLITS[split], quiet) as played:
        if len(models) > 1:
            progress.notice("Scoring the rollouts and the decisions of each model.", quiet)
        comparison = summarise(plan, played, folder, split)
    comparison["warnings"] = warnings + comparison["warnings"]
    comparison["conclusion"] = conclude(comparison)
    if export:
        comparison["exported"] = str(export)

    with folder.new_result(*_FILES):
        folder.write_csv("compare.csv", episode_table(plan, played))
        folder.write_json("compare.json", comparison)
        write_report([folder.path], first="compare.json")
    if export:
        write_export(Path(export), comparison)
    return comparison


def _count(flag: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{flag} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _check_one_budget(sweeps: Sweeps, budget: int | None, overrides: Overrides) -> None:
    others = {
        "--budget": budget is not None,
        "--budgets": bool(sweeps.budgets),
        "--set agent.budget": "agent.budget" in dict(leaves(nested(overrides))),
    }
    for flag, is_given in others.items():
        if sweeps.plans and is_given:
            raise InputError(
                f"--plans and {flag} both set the budget, which is plans x horizon x particles. "
                "Leave one out."
            )


def _checked_destination(plan: Plan, out: str | Path | None, export: str | Path | None) -> RunFolder:
    folder = RunFolder(out) if out else plan.main.runs[0].folder
    folder.check_holds_no_other_run([run.folder for model in plan.models for run in model.runs])
    folder.writable().check(*_FILES, "report.html")
    if export:
        check_export(Path(export))
    return folder

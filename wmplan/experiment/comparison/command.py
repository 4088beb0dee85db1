"""`wmplan compare`: planners, models, checkpoints and policies on the same episodes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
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
from wmplan.evaluation.cost_budget import budget_warnings
from wmplan.experiment import checks
from wmplan.experiment.comparison.contenders import Contender, at_checkpoints, open_contenders
from wmplan.experiment.comparison.episodes import episode_table
from wmplan.experiment.comparison.plan import Plan, Row, Sweeps, make_plan
from wmplan.experiment.comparison.scorer import EntryResult, EntryScorer, Played
from wmplan.experiment.comparison.summary import summarise
from wmplan.report.page import write_report
from wmplan.rollout.outside_policy import OutsidePolicy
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
    sources = policy_names(policies)
    plan = make_plan(models, listed(planners), list(sources), sweeps)
    config = plan.cost_sweep[0].entry.config if plan.cost_sweep else plan.main.runs[0].config
    checks.check_env_has_cost(config, plan.main.environment)
    folder = RunFolder(out) if out else plan.main.runs[0].folder
    folder.check_holds_no_other_run([run.folder for model in models for run in model.runs])
    folder.writable().check(*_FILES, "report.html")
    if export:
        check_export(Path(export))

    with ExitStack() as stack:
        scorers = _scorers(models, stack, _SPLITS[split], quiet or plan.is_long)
        scorer = scorers[plan.main.name]
        outside = {name: OutsidePolicy(source, scorer.envs) for name, source in sources.items()}
        of_policies = {name: scorer.score_policy(policy) for name, policy in outside.items()}
        played = _play(plan, scorers, quiet)
        played = played._replace(table=played.table | of_policies).with_shared_signals()
        if len(models) > 1:
            progress.notice("Scoring the rollouts and the decisions of each model.", quiet)
        comparison = summarise(plan, played, scorers, folder, split)
        comparison["policies"] = sources
        warnings += [text for policy in outside.values() for text in policy.warnings()]
        comparison["warnings"] = warnings + _budget_warnings(played)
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
    if sweeps.plans is None:
        return
    others = {
        "--budget": budget is not None,
        "--budgets": bool(sweeps.budgets),
        "--set agent.budget": "agent.budget" in dict(leaves(nested(overrides))),
    }
    for flag, is_given in others.items():
        if is_given:
            raise InputError(
                f"--plans and {flag} both set the budget, which is plans x horizon x particles. "
                "Leave one out."
            )


def _scorers(
    models: list[Contender], stack: ExitStack, stream: Stream, quiet: bool
) -> dict[str, EntryScorer]:
    """The checkpoints of one model share its envs and its compiled programs."""
    by_source: dict[str, EntryScorer] = {}
    for model in models:
        if model.source not in by_source:
            envs = stack.enter_context(closing(model.environment.make_envs()))
            by_source[model.source] = EntryScorer(model.runs, model.environment, envs, stream, quiet)
    return {model.name: by_source[model.source].with_runs(model.runs) for model in models}


def _play(plan: Plan, scorers: dict[str, EntryScorer], quiet: bool) -> Played:
    """A sweep's point at its row's own settings is that row, and is not played again."""
    in_table = {row.key for row in plan.table}
    distinct = {row.key: row for row in plan.rows}
    # Rows that share a compiled agent follow each other, since only the last one is kept.
    by_agent: dict[tuple[str, str], list[Row]] = {}
    for row in distinct.values():
        by_agent.setdefault((row.model.source, row.entry.key), []).append(row)
    leads = {lead.key for model in plan.models if (lead := plan.lead_row(model))}
    episodes = len(plan.main.runs) * plan.main.runs[0].config.eval.episodes
    results: dict[tuple[str, str], EntryResult] = {}
    with progress.bar(f"Points of {episodes} episodes", len(distinct), quiet or not plan.is_long) as advance:
        for row in chain(*by_agent.values()):
            audit = (
                row.key in in_table and not row.model.is_checkpoint
            )  # `decisions` asks that of checkpoints
            prefix = f"{row.model.name}: " * (len(scorers) > 1)
            result = scorers[row.model.name].score(row.entry, audit, prefix)
            # Whole episodes take memory, so they are kept only for each model's lead row.
            results[row.key] = result if row.key in leads else replace(result, contexts=[])
            advance()
    return Played(
        {row.name: results[row.key] for row in plan.table},
        [results[row.key] for row in plan.sweep],
        [results[row.key] for row in plan.cost_sweep],
    )


def _budget_warnings(played: Played) -> list[str]:
    return [
        f"{name}: {text}"
        for name, result in played.table.items()
        for calibration in result.calibrations
        for text in budget_warnings(calibration)
    ]

"""`wmplan compare`: planners, models and policies on the same episodes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from wmplan import registry
from wmplan.agents.multiplier import no_cost
from wmplan.config.loading import with_overrides
from wmplan.config.overrides import Overrides, listed
from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import accepting_objects
from wmplan.core.protocols import Planner
from wmplan.core.seeds import Stream
from wmplan.evaluation.comparison import exploitation, paired
from wmplan.evaluation.comparison.errors import SharedError, shared_errors
from wmplan.evaluation.comparison.policies import policy_names
from wmplan.evaluation.comparison.results import ComparedModel, Comparison, CostPoint, SweepPoint
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.context import Context
from wmplan.evaluation.cost_budget import budget_warnings
from wmplan.evaluation.scoring import Evaluation
from wmplan.evaluation.verdict.judge import VERDICT_AXES, judge
from wmplan.experiment import assembly, checks
from wmplan.experiment.compare_table import Played, episode_table, point_name
from wmplan.experiment.contenders import Contender, open_contenders
from wmplan.experiment.entries import Entry, EntryResult, EntryScorer
from wmplan.report.page import write_report
from wmplan.rollout.outside_policy import OutsidePolicy
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.summary import Verdict

PlannerName = str | Callable[..., Planner]
MAX_SWEEP_POINTS = 500
TARGET_SAFE_SUCCESS = 0.9  # a sweep reports the smallest budget that reaches it
_FILES = ("compare.json", "compare.csv")
_SPLITS = {"test": Stream.TEST, "validation": Stream.VALIDATION}


class _Row(NamedTuple):
    name: str
    model: Contender
    entry: Entry


@accepting_objects()
def compare(
    run: str | Path | Sequence[str | Path],
    planners: PlannerName | Sequence[PlannerName] | None = None,
    episodes: int | None = None,
    budget: int | None = None,
    *,
    policies: Any = None,
    budgets: str | Sequence[int] | None = None,
    horizons: str | Sequence[int] | None = None,
    cost_budgets: str | Sequence[float] | None = None,
    overrides: Overrides = (),
    split: str = "test",
    out: str | Path | None = None,
    quiet: bool = False,
) -> Comparison:
    """Compares planners on one model, or models on one task, with any policies beside them.

    Every row meets the same episodes. On one model, planners also share its bounds, objective and budget.

    Runs that are seeds of one experiment count as one model. `policies` is one, a list, or a dict by name.
    `budgets` and `horizons` add a sweep over their product, and `cost_budgets` one over
    objective.cost_budget. Results are written to `out`, by default the first run's folder,
    and those of the comparison before move to earlier/ there.
    """
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    given = {"eval.episodes": episodes, "agent.budget": budget}
    flags = {key: value for key, value in given.items() if value is not None}
    models, warnings = open_contenders([run] if isinstance(run, str | Path) else run, overrides, flags)
    first, sources = models[0], policy_names(policies)
    table = _rows(models, listed(planners), bool(sources))
    sweep = _sweep_entries(models, table, listed(budgets), listed(horizons))
    cost_sweep = _cost_entries(models, table, listed(cost_budgets))
    _check_names([*(row.name for row in table), *sources])
    # Every agent is built before any plays, so that a bad one is refused at once.
    for model, entry in [(row.model, row.entry) for row in table] + [(first, entry) for entry in sweep]:
        assembly.make_agent(entry.config, model.environment, model.runs[0].model, entry.name)
    checks.check_env_has_cost((cost_sweep or first.runs)[0].config, first.environment)
    folder = RunFolder(out) if out else first.runs[0].folder
    folder.check_holds_no_other_run([run.folder for model in models for run in model.runs])
    folder.writable().check(*_FILES, "report.html")
    with ExitStack() as stack:
        scorers = {}
        for model in models:
            envs = stack.enter_context(closing(model.environment.make_envs()))
            scorers[model.name] = EntryScorer(model.runs, model.environment, envs, _SPLITS[split], quiet)
        scorer = scorers[first.name]
        outside = {name: OutsidePolicy(source, scorer.envs) for name, source in sources.items()}
        results = {name: scorer.score_policy(policy) for name, policy in outside.items()}
        results = _with_shared_signals(_score(table, scorers) | results)
        config = first.runs[0].config
        swept = [_play_point(entry, scorer, results, config) for entry in sweep]
        cost_swept = [_play_point(entry, scorer, results, config) for entry in cost_sweep]
        points = _sweep_points(sweep, swept)
        comparison = _summarised(models, table, results, points, folder, split)
        comparison["policies"] = sources
        comparison["warnings"] = warnings + [text for own in outside.values() for text in own.warnings()]
        comparison["warnings"] += [
            f"{name}: {text}"
            for name, result in results.items()
            for calibration in result.calibrations
            for text in budget_warnings(calibration)
        ]
        if cost_sweep:
            comparison["cost_sweep"] = list(map(_cost_point, cost_sweep, cost_swept))
        if len(models) > 1:
            comparison["models"] = _models(models, table, results, scorers)
        elif split == "test" and (verdict := _verdict(first, results)):
            comparison["verdict"] = verdict
    entries = {row.name: row.entry for row in table}
    played = [Played(name, entries.get(name), result) for name, result in results.items()]
    for entry, result in zip([*sweep, *cost_sweep], [*swept, *cost_swept], strict=True):
        if entry.config != config:  # otherwise its episodes are those of the planner's own row
            played.append(Played(point_name(entry), entry, result))
    with folder.new_result(*_FILES):
        folder.write_csv("compare.csv", episode_table(played, [run.config.seed for run in first.runs]))
        folder.write_json("compare.json", comparison)
        write_report([folder.path])
    return comparison


def _check_names(names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two rows of the comparison would be named {name!r}. Rename or leave out one.")


def _can_plan(model: Contender) -> bool:
    return "reward" not in optional.lacks(model.runs[0].model)


def _rows(models: list[Contender], names: list[str], has_policies: bool) -> list[_Row]:
    """Of several models, each has its own planner unless `names` has any, and the references play once."""
    first = models[0]
    if len(models) == 1:
        names = names or _default_names(first, has_policies)
        return [_Row(name, first, Entry(name, first.runs[0].config)) for name in names]
    planners, rows = [name for name in names if name not in assembly.REFERENCES], []
    for model in filter(_can_plan, models):
        config = model.runs[0].config
        for planner in planners or [config.agent.planner]:
            rows.append(
                _Row(model.name + f", {planner}" * (len(planners) > 1), model, Entry(planner, config))
            )
    references = [name for name in names if name in assembly.REFERENCES] or ["random"] * (not rows)
    return rows + [_Row(name, first, Entry(name, first.runs[0].config)) for name in references]


def _default_names(model: Contender, has_policies: bool) -> list[str]:
    """Every built-in planner and reference row that can work here, and the run's own planner."""
    config, environment = model.runs[0].config, model.environment
    own = config.agent.planner
    if not _can_plan(model):
        return ["random"]
    if has_policies:  # they are the question, and every further row widens the intervals
        return [own, "random"]
    has_gradient = not (environment.spec.actions.discrete or config.model.outside)
    names = [
        name
        for name in registry.BUILT_IN["planner"]
        if (has_gradient or not assembly.needs_gradient(name))
        and (config.actor.enabled or not assembly.needs_actor(name))
    ]
    has_oracle = environment.task_env and not (assembly.needs_gradient(own) or assembly.needs_actor(own))
    if config.objective.reward and environment.spec.image:  # the simulator has no image to give that reward
        has_oracle = False
    return list(dict.fromkeys([*names, own, "random", *["oracle"] * bool(has_oracle)]))


def _sweep_entries(
    models: list[Contender], table: list[_Row], budgets: list[str], horizons: list[str]
) -> list[Entry]:
    if not budgets and not horizons:
        return []
    if len(models) > 1:
        raise InputError("--budgets and --horizons sweep the planners of one model. Compare each on its own.")
    config = models[0].runs[0].config
    axes = (
        [row.name for row in table if row.name not in ("random", "policy")],
        horizons or [str(config.agent.horizon)],
        budgets or [str(config.agent.budget)],
    )
    if (count := np.prod([len(axis) for axis in axes])) > MAX_SWEEP_POINTS:
        raise InputError(f"The sweep has {count} points; the limit is {MAX_SWEEP_POINTS}.")
    return [
        Entry(name, with_overrides(config, {"agent.horizon": horizon, "agent.budget": budget}))
        for name, horizon, budget in product(*axes)
    ]


def _cost_entries(models: list[Contender], table: list[_Row], cost_budgets: list[str]) -> list[Entry]:
    if not cost_budgets:
        return []
    if len(models) > 1:
        raise InputError("--cost-budgets sweeps the planners of one model. Compare each on its own.")
    planners = [row.name for row in table if row.name not in ("random", "policy")]
    if not 0 < (count := len(planners) * len(cost_budgets)) <= MAX_SWEEP_POINTS:
        raise InputError(
            f"The sweep of cost budgets has {count} points, and may have 1 to {MAX_SWEEP_POINTS}. "
            "'random' and 'policy' do not plan, so they have none."
        )
    config = models[0].runs[0].config
    return [
        Entry(name, with_overrides(config, [f"objective.cost_budget={budget}"]))
        for name, budget in product(planners, cost_budgets)
    ]


def _cost_point(entry: Entry, result: EntryResult) -> CostPoint:
    if not result.calibrations:
        raise no_cost(entry.config.env.cost_key)
    budget = result.calibrations[0]["cost_budget"]
    return {
        "planner": entry.name,
        "cost_budget": budget,
        **result.figures,
        "calibrations": result.calibrations,
    }


def _lead_row(model: Contender, table: list[_Row]) -> _Row | None:
    """The row of the model's own planner, or else of its first."""
    rows = [row for row in table if row.model is model and row.entry.name not in assembly.REFERENCES]
    return min(rows, key=lambda row: row.entry.name != row.entry.config.agent.planner, default=None)


def _score(table: list[_Row], scorers: dict[str, EntryScorer]) -> dict[str, EntryResult]:
    """Whole episodes take memory, so they are kept only for each model's lead row."""
    results = {}
    for row in table:
        prefix = f"{row.model.name}: " * (len(scorers) > 1)
        result = scorers[row.model.name].score(row.entry, audit=True, prefix=prefix)
        results[row.name] = result if row is _lead_row(row.model, table) else replace(result, contexts=[])
    return results


def _with_shared_signals(results: dict[str, EntryResult]) -> dict[str, EntryResult]:
    everything = [rows for result in results.values() for rows in result.rows]
    return {
        name: replace(result, rows=[with_signals_of(rows, everything) for rows in result.rows])
        for name, result in results.items()
    }


def _play_point(
    entry: Entry, scorer: EntryScorer, played: dict[str, EntryResult], config: Config
) -> EntryResult:
    """`played` holds the planners' results under `config`, which are not played again."""
    if entry.config == config:
        return played[entry.name]
    return replace(scorer.score(entry, audit=False), contexts=[])


def _sweep_points(sweep: list[Entry], scored: list[EntryResult]) -> list[SweepPoint]:
    settings = [(entry.setting["budget"], entry.setting["horizon"]) for entry in sweep]
    groups: dict[tuple[int, int], dict[str, paired.Runs]] = {setting: {} for setting in settings}
    for setting, entry, result in zip(settings, sweep, scored, strict=True):
        groups[setting][entry.name] = result.rows
    beaten = dict(zip(groups, paired.beaten(list(groups.values())), strict=True))
    return [
        {**entry.setting, **result.figures, "beats": beaten[setting][entry.name]}
        for setting, entry, result in zip(settings, sweep, scored, strict=True)
    ]


def _summarised(
    models: list[Contender],
    table: list[_Row],
    results: dict[str, EntryResult],
    points: list[SweepPoint],
    folder: RunFolder,
    split: str,
) -> Comparison:
    config = models[0].runs[0].config
    rows, own = {name: result.rows for name, result in results.items()}, config.agent.planner
    utility = {name: result.figures for name, result in results.items()}
    has_shortfall = {own, "oracle"} <= rows.keys() and utility["oracle"]["safe_success"]
    return {
        "format": FORMAT,
        "env": config.env.id,
        "folder": str(folder.path),
        "agent": own,
        "runs": [{"seed": run.config.seed, "env_steps": run.env_steps} for run in models[0].runs],
        "unit": "episode" if len(models[0].runs) == 1 else "training seed",
        "split": split,
        "budget": config.agent.budget,
        "horizon": config.agent.horizon,
        "objective": msgspec.to_builtins(config.objective),
        "planners": {
            row.name: assembly.planner_options(row.entry.config, row.entry.name)
            for row in table
            if row.entry.name not in assembly.REFERENCES
        },
        "utility": utility,
        "paired": paired.paired(rows),
        "shortfall": paired.shortfall(rows[own], rows["oracle"]) if has_shortfall else None,
        "exploitation": {
            name: audit
            for name, result in results.items()
            if (audit := exploitation.summarise(result.audits, utility[name]["collision"] is not None))
        },
        "sweep": points,
        "smallest_budget": _smallest_budgets(points),
    }


def _models(
    models: list[Contender],
    table: list[_Row],
    results: dict[str, EntryResult],
    scorers: dict[str, EntryScorer],
) -> dict[str, ComparedModel]:
    def contexts(model: Contender) -> list[Context]:
        lead, idle = _lead_row(model, table), Entry("random", model.runs[0].config)
        found = results[lead.name].contexts if lead else scorers[model.name].contexts(idle)
        return found[: len(model.seeds)]

    errors: dict[str, SharedError | None] = {}
    for environment in {id(model.environment): model.environment for model in models}.values():
        errors |= shared_errors({own.name: contexts(own) for own in models if own.environment is environment})
    return {
        model.name: {
            "kind": model.runs[0].config.model.kind,
            "folders": list(dict.fromkeys(str(run.folder.path) for run in model.runs)),
            "seeds": model.seeds,
            "env_steps": model.runs[0].env_steps,
            "rows": {
                row.name: row.entry.setting
                for row in table
                if row.model is model and row.entry.name not in assembly.REFERENCES
            },
            "error": errors[model.name],
        }
        for model in models
    }


def _verdict(model: Contender, results: dict[str, EntryResult]) -> Verdict | None:
    """Only if one run's own planner and the oracle were both played."""
    own, oracle = results.get(model.runs[0].config.agent.planner), results.get("oracle")
    if len(model.runs) > 1 or not (own and own.contexts and oracle):
        return None
    (context,) = own.contexts
    scores = Evaluation(context.config, VERDICT_AXES, for_thresholds=True).score(context)
    return judge(context, scores, oracle.rows[0])


def _smallest_budgets(points: list[SweepPoint]) -> dict[str, int | None]:
    """For each planner, the smallest budget that reached the target at any horizon, or None."""
    rates = [(point, rate["mean"]) for point in points if (rate := point["safe_success"])]
    good = [point for point, rate in rates if rate >= TARGET_SAFE_SUCCESS]
    names = dict.fromkeys(point["planner"] for point, _ in rates)
    return {name: min((p["budget"] for p in good if p["planner"] == name), default=None) for name in names}

"""From the episodes of a comparison to compare.json."""

from collections.abc import Iterator
from itertools import groupby

import msgspec

from wmplan.agents.multiplier import no_cost
from wmplan.evaluation.comparison import exploitation, lines, paired
from wmplan.evaluation.comparison.choices import ModelDecisions, over_runs
from wmplan.evaluation.comparison.errors import SharedError, shared_errors
from wmplan.evaluation.comparison.results import (
    ComparedCheckpoint,
    ComparedModel,
    Comparison,
    CostPoint,
    Effect,
    SweepPoint,
)
from wmplan.evaluation.context import Context
from wmplan.evaluation.decisions.axis import Decisions
from wmplan.evaluation.scoring import Evaluation, make_axis
from wmplan.evaluation.verdict.judge import VERDICT_AXES, judge
from wmplan.experiment import assembly
from wmplan.experiment.comparison.contenders import Contender
from wmplan.experiment.comparison.plan import Plan, Row
from wmplan.experiment.comparison.scorer import Entry, EntryResult, EntryScorer, Played
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.summary import Verdict

TARGET_SAFE_SUCCESS = 0.9  # a sweep reports the smallest budget that reaches it


def summarise(
    plan: Plan, played: Played, scorers: dict[str, EntryScorer], folder: RunFolder, split: str
) -> Comparison:
    """All but the conclusion, the policies and the warnings. The envs must still be open."""
    runs = plan.main.runs
    config = runs[0].config
    own = config.agent.planner
    rows = {name: result.rows for name, result in played.table.items()}
    utility = {name: result.figures for name, result in played.table.items()}
    has_shortfall = {own, "oracle"} <= rows.keys() and utility["oracle"]["safe_success"]
    points = _sweep_points(plan.sweep, played.sweep)
    comparison: Comparison = {
        "format": FORMAT,
        "conclusion": [],  # it comes first in the file, and is drawn last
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
            row.name: assembly.planner_options(row.entry.config, row.entry.name)
            for row in plan.table
            if not row.is_reference
        },
        "utility": utility,
        "paired": paired.paired(rows),
        "shortfall": paired.shortfall(rows[own], rows["oracle"]) if has_shortfall else None,
        "exploitation": {
            name: audit
            for name, result in played.table.items()
            if (audit := exploitation.summarise(result.audits, utility[name]["collision"] is not None))
        },
        "sweep": points,
        "smallest_budget": _smallest_budgets(points),
    }
    if len(plan.models) > 1:
        comparison["models"] = _models(plan, played, scorers)
    elif split == "test" and (verdict := _verdict(plan.main, played)):
        comparison["verdict"] = verdict
    if plan.plans:
        comparison["plans"] = plan.plans
    if plan.sweep:
        comparison["effects"] = list(_effects(plan, played, comparison))
    if plan.cost_sweep:
        comparison["cost_sweep"] = list(map(_cost_point, plan.cost_sweep, played.cost_sweep))
    if plan.main.is_checkpoint:
        comparison["checkpoints"] = list(map(_checkpoint, plan.models))
    return comparison


def _checkpoint(model: Contender) -> ComparedCheckpoint:
    run = model.runs[0]
    return {"model": model.name, "of": model.source, "updates": run.updates, "env_steps": run.env_steps}


def _sweep_points(sweep: list[Row], results: list[EntryResult]) -> list[SweepPoint]:
    settings = [(row.entry.setting["budget"], row.entry.setting["horizon"]) for row in sweep]
    groups: dict[tuple[int, int], dict[str, paired.Runs]] = {setting: {} for setting in settings}
    for setting, row, result in zip(settings, sweep, results, strict=True):
        groups[setting][row.name] = result.rows
    beaten = dict(zip(groups, paired.beaten(list(groups.values())), strict=True))
    return [
        {
            "row": row.name,
            **row.entry.setting,
            "plans": result.model_steps // assembly.steps_per_rollout(row.entry.config),
            **result.figures,
            "beats": beaten[setting][row.name],
        }
        for setting, row, result in zip(settings, sweep, results, strict=True)
    ]


def _smallest_budgets(points: list[SweepPoint]) -> dict[str, int | None]:
    """For each row, the smallest budget that reached the target at any horizon, or None."""
    rates = [(point, rate["mean"]) for point in points if (rate := point["safe_success"])]
    good = [point for point, rate in rates if rate >= TARGET_SAFE_SUCCESS]
    names = dict.fromkeys(point["row"] for point, _ in rates)
    return {name: min((p["budget"] for p in good if p["row"] == name), default=None) for name in names}


def _effects(plan: Plan, played: Played, comparison: Comparison) -> Iterator[Effect]:
    """Of one row, which is chosen without a look at the results. Testing all would widen every interval."""
    lead = plan.lead_row(plan.main)
    name = lead.name if lead and lead.searches else plan.sweep[0].name
    own = next(row for row in plan.table if row.name == name)
    episodes = {
        (row.entry.setting["horizon"], row.entry.setting["budget"]): result.rows
        for row, result in [(own, played.table[name]), *zip(plan.sweep, played.sweep, strict=True)]
        if row.name == name
    }
    for setting in lines.SETTINGS:
        if line := lines.along(comparison, name, setting):
            runs = {label: episodes[point["horizon"], point["budget"]] for label, point in line.items()}
            yield {"setting": setting, "row": name, "paired": paired.paired(runs)}


def _cost_point(row: Row, result: EntryResult) -> CostPoint:
    if not result.calibrations:
        raise no_cost(row.entry.config.env.cost_key)
    return {
        "row": row.name,
        "planner": row.entry.name,
        "cost_budget": result.calibrations[0]["cost_budget"],
        **result.figures,
        "calibrations": result.calibrations,
    }


def _models(plan: Plan, played: Played, scorers: dict[str, EntryScorer]) -> dict[str, ComparedModel]:
    def contexts_of(model: Contender) -> list[Context]:
        if lead := plan.lead_row(model):
            found = played.table[lead.name].contexts
        else:
            found = scorers[model.name].contexts(Entry("random", model.runs[0].config))
        return found[: len(model.seeds)]

    contexts = {model.name: contexts_of(model) for model in plan.models}
    errors: dict[str, SharedError | None] = {}
    for environment in {id(model.environment): model.environment for model in plan.models}.values():
        alike = [model.name for model in plan.models if model.environment is environment]
        errors |= shared_errors({name: contexts[name] for name in alike})
    decisions: dict[str, ModelDecisions | None] = {}
    for _, checkpoints in groupby(plan.models, lambda model: model.source):
        decisions |= _decisions({model.name: contexts[model.name] for model in checkpoints})
    return {
        model.name: {
            "kind": model.runs[0].config.model.kind,
            "folders": list(dict.fromkeys(str(run.folder.path) for run in model.runs)),
            "seeds": model.seeds,
            "env_steps": model.runs[0].env_steps,
            "rows": {
                row.name: row.entry.setting
                for row in plan.table
                if row.model is model and not row.is_reference
            },
            "lead": lead.name if (lead := plan.lead_row(model)) else None,
            "error": errors[model.name],
            "decisions": decisions[model.name],
        }
        for model in plan.models
    }


def _decisions(checkpoints: dict[str, list[Context]]) -> dict[str, ModelDecisions | None]:
    """They are scored together, since they share compiled programs."""
    contexts = [context for by_seed in checkpoints.values() for context in by_seed]
    axis = make_axis(contexts[0].config, Decisions.name)
    assert isinstance(axis, Decisions)
    scores = iter(axis.score_each(contexts))
    return {name: over_runs([next(scores) for _ in by_seed]) for name, by_seed in checkpoints.items()}


def _verdict(model: Contender, played: Played) -> Verdict | None:
    """Only if one run's own planner and the oracle were both played."""
    own = played.table.get(model.runs[0].config.agent.planner)
    oracle = played.table.get("oracle")
    if len(model.runs) > 1 or not (own and own.contexts and oracle):
        return None
    (context,) = own.contexts
    scores = Evaluation(context.config, VERDICT_AXES, for_thresholds=True).score(context)
    return judge(context, scores, oracle.rows[0])

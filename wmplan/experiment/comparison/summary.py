"""From the episodes of a comparison to compare.json."""

import msgspec

from wmplan.evaluation.comparison import exploitation, paired
from wmplan.evaluation.comparison.results import ComparedCheckpoint, Comparison
from wmplan.evaluation.cost_budget import budget_warnings
from wmplan.evaluation.scoring import Evaluation
from wmplan.evaluation.verdict.judge import VERDICT_AXES, judge
from wmplan.experiment import assembly
from wmplan.experiment.comparison import sweeps
from wmplan.experiment.comparison.contenders import Contender
from wmplan.experiment.comparison.models import compared_models
from wmplan.experiment.comparison.plan import Plan
from wmplan.experiment.comparison.playing import Played
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.summary import Verdict


def summarise(plan: Plan, played: Played, folder: RunFolder, split: str) -> Comparison:
    """All but the conclusion. The envs must still be open."""
    comparison = _of_every_comparison(plan, played, folder, split)
    if len(plan.models) > 1:
        comparison["models"] = compared_models(plan, played)
    elif split == "test" and (verdict := _verdict(plan, played)):
        comparison["verdict"] = verdict
    if plan.plans:
        comparison["plans"] = plan.plans
    if plan.sweep:
        comparison["effects"] = list(sweeps.effects(plan, played, comparison))
    if plan.cost_sweep:
        comparison["cost_sweep"] = [
            sweeps.cost_point(row, played.results[row.key]) for row in plan.cost_sweep
        ]
    if plan.main.is_checkpoint:
        comparison["checkpoints"] = list(map(_checkpoint, plan.models))
    return comparison


def _of_every_comparison(plan: Plan, played: Played, folder: RunFolder, split: str) -> Comparison:
    runs = plan.main.runs
    config = plan.main.config
    own = config.agent.planner
    rows = {name: result.rows for name, result in played.table.items()}
    utility = {name: result.figures for name, result in played.table.items()}
    has_shortfall = {own, "oracle"} <= rows.keys() and utility["oracle"]["safe_success"]
    points = sweeps.points(plan, played)
    return {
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
            row.name: assembly.planner_options(row.config, row.planner)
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
        "smallest_budget": sweeps.smallest_budgets(points),
        "policies": plan.policies,
        "warnings": played.warnings + _budget_warnings(played),
    }


def _checkpoint(model: Contender) -> ComparedCheckpoint:
    run = model.runs[0]
    return {"model": model.name, "of": model.source, "updates": run.updates, "env_steps": run.env_steps}


def _verdict(plan: Plan, played: Played) -> Verdict | None:
    """Only if one run's own planner and the oracle were both played."""
    model = plan.main
    lead = plan.lead_row(model)
    if len(model.runs) > 1 or not (lead and lead.is_own_planner) or "oracle" not in played.table:
        return None
    (context,) = played.contexts[model.name]
    scores = Evaluation(context.config, VERDICT_AXES, for_thresholds=True).score(context)
    return judge(context, scores, played.table["oracle"].rows[0])


def _budget_warnings(played: Played) -> list[str]:
    return [
        f"{name}: {text}"
        for name, result in played.table.items()
        for calibration in result.calibrations
        for text in budget_warnings(calibration)
    ]

"""What sets several models or checkpoints apart: their rollout errors and their decisions."""

from itertools import groupby

from wmplan.evaluation.comparison.choices import ModelDecisions, over_runs
from wmplan.evaluation.comparison.errors import SharedError, shared_errors
from wmplan.evaluation.comparison.results import ComparedModel
from wmplan.evaluation.context import Context
from wmplan.evaluation.decisions.axis import Decisions
from wmplan.evaluation.scoring import make_axis
from wmplan.experiment.comparison.plan import Plan
from wmplan.experiment.comparison.playing import Played


def compared_models(plan: Plan, played: Played) -> dict[str, ComparedModel]:
    # A single run that plays the episodes of every seed counts once.
    contexts = {model.name: played.contexts[model.name][: len(model.seeds)] for model in plan.models}
    errors: dict[str, SharedError | None] = {}
    for environment in {id(model.environment): model.environment for model in plan.models}.values():
        alike = [model.name for model in plan.models if model.environment is environment]
        errors |= shared_errors({name: contexts[name] for name in alike})
    decisions: dict[str, ModelDecisions | None] = {}
    for _, checkpoints in groupby(plan.models, lambda model: model.source):
        decisions |= _decisions({model.name: contexts[model.name] for model in checkpoints})
    return {
        model.name: {
            "kind": model.config.model.kind,
            "folders": list(dict.fromkeys(str(run.folder.path) for run in model.runs)),
            "seeds": model.seeds,
            "env_steps": model.runs[0].env_steps,
            "rows": {row.name: row.setting for row in plan.planner_rows(model)},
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

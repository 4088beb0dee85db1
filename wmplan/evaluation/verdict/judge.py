"""Gathers the evidence for a verdict from a scored model."""

from collections.abc import Sequence

from wmplan.core import optional
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.context import MIN_EPISODES, Context
from wmplan.evaluation.decisions.quality import is_uninformed
from wmplan.evaluation.decisions.results import DecisionScores
from wmplan.evaluation.utility.scores import EpisodeRow
from wmplan.evaluation.verdict.blame import against_oracle, assign_blame
from wmplan.evaluation.verdict.evidence import Outcomes
from wmplan.evaluation.verdict.outcome import rule, uses_no_model
from wmplan.evaluation.verdict.safety import collisions_are_costs, unread_flags
from wmplan.report.axes import Scores
from wmplan.report.cells import cell, two
from wmplan.runs.summary import Verdict

VERDICT_AXES = ("utility", "controls", "decisions")  # those that a verdict rests on


def acted(scores: Scores) -> bool:
    """Whether utility was measured."""
    return any(figures["episodes"] for figures in scores["utility"].values())


def why_no_utility(context: Context, scores: Scores) -> str | None:
    if not context.environment.has_env:
        return "the run has no env"
    if not context.has_task:
        return "this scene has no goal"
    return None if acted(scores) else "the model has no reward to plan with; objective.reward gives it one"


def judge(context: Context, scores: Scores, oracle: Sequence[EpisodeRow] = ()) -> Verdict:
    """`scores` hold the `VERDICT_AXES`. The `oracle`, if there is one, played the agent's episodes."""
    if cause := why_no_utility(context, scores):
        reasons = [f"Acting on the model was not tested, since {cause}."]
        return {"label": "undecided", "reasons": reasons, "model_helps": None, "horizon": None, "blame": None}
    decisions: DecisionScores | None = scores["decisions"]
    outcomes = _outcomes(context, scores, oracle)
    label, reasons, helps, agent_failed = rule(outcomes)
    verdict: Verdict = {
        "label": label,
        "reasons": reasons,
        "model_helps": helps,
        "horizon": None,
        "blame": None,
    }
    if uses_no_model(outcomes):
        return verdict
    if oracle:
        oracle = with_signals_of(oracle, [outcomes.agent])
        reasons.append(against_oracle(outcomes, oracle))
    if len(outcomes.agent) >= MIN_EPISODES and label != "fit to act on":
        lacks = optional.lacks(context.model)
        verdict["blame"], blamed = assign_blame(outcomes, decisions, lacks, oracle, agent_failed)
        reasons += blamed
    verdict["horizon"] = decisions["good_horizon"] if decisions else None
    reasons.append(horizon_reason(decisions, context.config.agent.horizon if outcomes.searches else None))
    return verdict


def _outcomes(context: Context, scores: Scores, oracle: Sequence[EpisodeRow]) -> Outcomes:
    config, controls = context.config, context.control_rows
    played = [context.rollouts.rows, *controls.values(), oracle]
    # What an actor learns in imagination is owed to the model, so such an actor is no control for it.
    imagines = config.actor.enabled and config.actor.gradient != "q"
    model_free = {name: rows for name, rows in controls.items() if not (name == "actor" and imagines)}
    budget = config.objective.budget
    episodes = context.rollouts.episodes + context.random_rollouts.episodes
    return Outcomes(
        agent=with_signals_of(context.rollouts.rows, played),
        controls={name: with_signals_of(rows, played) for name, rows in model_free.items()},
        qualification=scores.get("qualification"),
        cost_budget=budget,
        budget_covers_collisions=budget is not None and collisions_are_costs(episodes),
        unread_flags=unread_flags(config.env, context.environment.notes.info_keys),
        searches=config.agent.planner != "policy",
        model_is_uninformed=config.actor.enabled and is_uninformed(scores["decisions"]),
    )


def horizon_reason(decisions: DecisionScores | None, planning_horizon: int | None) -> str:
    if not decisions:
        return "No candidate could be played in the env, so decisions are not measured."
    steps = decisions["good_horizon"]
    if steps is None:
        return "The candidates did not differ in real value, so no horizon is given."
    reach = f"up to {steps} agent step{'s' * (steps > 1)} ahead" if steps else "at no horizon"
    text = f"Decisions are good {reach}"
    if planning_horizon:
        text += f", and the planner looks {planning_horizon} ahead"
    text += f". Over whole plans, the rank correlation is {cell(decisions['rank_correlation'], two)}"
    if best := decisions["true_mean"] and decisions["true_mean"]["rank_correlation"]:
        text += f", where the true mean of this noisy env has {two(best['mean'])}"
    return text + "."

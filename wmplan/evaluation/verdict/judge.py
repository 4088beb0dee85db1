"""Gathers the evidence for a verdict from a scored model."""

from collections.abc import Sequence

from wmplan.core import optional
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.context import MIN_EPISODES, Context
from wmplan.evaluation.timidity import timidity
from wmplan.evaluation.utility.scores import EpisodeRow
from wmplan.evaluation.verdict.blame import ModelEvidence, against_oracle, assign_blame
from wmplan.evaluation.verdict.horizon import horizon_reason, trusted_horizon
from wmplan.evaluation.verdict.outcome import Outcomes, rule
from wmplan.evaluation.verdict.predictions import check_predictions
from wmplan.report.axes import Scores
from wmplan.runs.summary import Verdict

VERDICT_AXES = ("utility", "fidelity")  # those that `judge` reads


def acted(scores: Scores) -> bool:
    """Whether utility was measured."""
    return any(figures["episodes"] for figures in scores["utility"].values())


def why_no_utility(context: Context, scores: Scores) -> str | None:
    task_env = context.environment.task_env
    if not context.environment.has_env:
        return "the run has no env"
    if task_env and not task_env.task.has_goal:
        return "this scene has no goal"
    return None if acted(scores) else "the model has no reward to plan with; objective.reward gives it one"


def judge(context: Context, scores: Scores, oracle: Sequence[EpisodeRow] = ()) -> Verdict:
    """`scores` hold utility and fidelity. The `oracle`, if there is one, played the agent's episodes."""
    fidelity, planning_horizon = scores["fidelity"], context.config.agent.horizon
    horizon = trusted_horizon(fidelity)
    steps = horizon.steps if horizon else None
    if cause := why_no_utility(context, scores):
        reasons = [f"Acting on the model was not tested, since {cause}.", horizon_reason(fidelity, None)]
        return {"label": "undecided", "reasons": reasons, "horizon": steps, "blame": None}

    played = context.rollouts.rows, context.random_rollouts.rows, oracle
    agent, random, oracle = (with_signals_of(rows, played) for rows in played)
    outcomes = Outcomes(agent, random, scores.get("qualification"), context.config.objective.budget)
    label, reasons, agent_failed = rule(outcomes)
    if oracle:
        reasons.append(against_oracle(outcomes, oracle))
    blame, enough = None, len(outcomes.agent) >= MIN_EPISODES
    if enough and label != "fit to act on":
        lacks, from_pixels = optional.lacks(context.model), bool(context.environment.spec.image)
        predictions = check_predictions(context)
        model = ModelEvidence(predictions, horizon, planning_horizon, lacks, from_pixels, timidity(context))
        blame, blamed = assign_blame(outcomes, model, oracle, agent_failed)
        reasons += blamed
    reasons.append(horizon_reason(fidelity, planning_horizon))
    reward_needs_images = context.config.objective.reward and context.environment.spec.image
    if enough and context.environment.task_env and not (oracle or reward_needs_images):
        reasons.append(_how_to_play_the_oracle(context))
    return {"label": label, "reasons": reasons, "horizon": steps, "blame": blame}


def _how_to_play_the_oracle(context: Context) -> str:
    planner = context.config.agent.planner
    flags = f"--planners {planner},oracle"
    if planner in ("gradient", "policy", "guided"):  # the simulator has no gradient and no actor
        flags = "--planners cem,oracle --set agent.planner=cem"
    return f"The oracle is slow, and was not played. `wmplan compare RUN {flags}` gives a verdict with it."

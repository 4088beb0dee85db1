"""Whether the model or the planner is why an agent falls short. It rests on the axis `decisions`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from wmplan.evaluation.decisions.quality import OF_VALUES, Check, checks, is_near_exact
from wmplan.evaluation.decisions.results import DecisionFigures, DecisionScores, Name
from wmplan.evaluation.utility.scores import EpisodeRow, summarise
from wmplan.evaluation.verdict.evidence import Outcomes, below
from wmplan.evaluation.verdict.outcome import rule
from wmplan.report.cells import cell, number, percent, points, title, two
from wmplan.runs.summary import Blame

_FAULTS: dict[Name, str] = {
    "rank_correlation": "it orders the planner's candidates with a rank correlation of {}",
    "relative_regret": "its choice among the candidates loses {} of what a random choice loses",
    "late_regret": "late in the search, its choice loses {} of what a random choice loses",
    "missed_collisions": "it misses {} of the candidates' collisions",
    "invented_collisions": "it predicts a collision for {} of the candidates that have none",
}


def collisions_matter(outcomes: Outcomes) -> bool:
    """Whether they are over their limit, or at least half of all failures."""
    rate, safe = outcomes.interval("collision"), outcomes.interval("safe_success")
    if not rate or not rate["mean"]:
        return False
    return rate["mean"] > outcomes.collision_limit or bool(safe and 2 * rate["mean"] >= 1 - safe["mean"])


def against_oracle(outcomes: Outcomes, oracle: Sequence[EpisodeRow]) -> str:
    figure, gain = outcomes.figure, outcomes.gain_over(oracle, outcomes.figure)
    written = cell(gain, number) if figure == "return" else f"{cell(gain, points)} points"
    return (
        f"The oracle, the same planner on the true simulator, has a {title(figure)} of "
        f"{outcomes.written(summarise([oracle])[figure])}, and the agent's differs by {written}."
    )


def assign_blame(
    outcomes: Outcomes,
    decisions: DecisionScores | None,
    lacks: Collection[str],
    oracle: Sequence[EpisodeRow] | None,
    failed: bool,
) -> tuple[Blame | None, list[str]]:
    """Nothing is blamed unless the agent has `failed` or trails the oracle, nor for want of evidence.

    `lacks` holds the outputs that the model does not give.
    """
    of_model = _model_faults(outcomes, decisions, lacks)
    if oracle and below(outcomes.gain_over(oracle, outcomes.figure), 0):
        of_model.insert(0, "the same planner does better on the true simulator")
    elif not failed:
        return None, [f"The model has a weakness: {text}." for text in of_model[:1]]
    of_planner = None
    if oracle and failed and rule(replace(outcomes, agent=oracle)).agent_failed:
        of_planner = "it falls short even on the true simulator."
    elif not (oracle or of_model) and outcomes.searches and _is_cleared(outcomes, decisions):
        of_planner = "the model orders the candidates well. The task may also be out of any plan's reach."
    reasons = [f"The model is to blame: {'; '.join(of_model[:2])}."] if of_model else []
    if of_planner:
        reasons.append(f"The planner, with its horizon and objective, is to blame: {of_planner}")
    if not reasons:
        return None, ["The evidence does not say whether the model is to blame."]
    return "both" if of_model and of_planner else "model" if of_model else "planner", reasons


def _checks(outcomes: Outcomes, figures: DecisionFigures | None) -> list[Check]:
    """Missing a collision is no cause of failure for an agent that has none."""
    ignored = None if collisions_matter(outcomes) else "missed_collisions"
    return [check for check in checks(figures) if check.name != ignored] if figures else []


def _model_faults(outcomes: Outcomes, decisions: DecisionScores | None, lacks: Collection[str]) -> list[str]:
    """Each completes "The model is to blame: ..."."""
    found: dict[Name, str] = {}
    if "cost" in lacks and collisions_matter(outcomes):
        found["missed_collisions"] = "it has no cost output, so the planner is never warned of a collision"
    for where, figures in (
        ("", decisions),
        ("in the failed episodes, ", decisions and decisions["in_failures"]),
    ):
        for check in _checks(outcomes, figures):
            if check.met is False:
                figure = cell(check.figure, two if check.name == "rank_correlation" else percent)
                found.setdefault(check.name, where + _FAULTS[check.name].format(figure))
    return list(found.values())


def _is_cleared(outcomes: Outcomes, decisions: DecisionScores | None) -> bool:
    """Whether its order is near the best possible, and no check is borderline."""
    if not decisions or (collisions_matter(outcomes) and not decisions["missed_collisions"]):
        return False
    return all(
        is_near_exact(figures)
        and all(
            check.met if check.name in OF_VALUES else check.on_average for check in _checks(outcomes, figures)
        )
        for figures in filter(None, [decisions, decisions["in_failures"]])
    )

"""Whether the model or the planner is why an agent falls short."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from wmplan.evaluation.timidity import Timidity
from wmplan.evaluation.utility.scores import EpisodeRow, summarise
from wmplan.evaluation.verdict.horizon import Horizon
from wmplan.evaluation.verdict.outcome import Outcomes, above, below, rule
from wmplan.evaluation.verdict.predictions import Predictions
from wmplan.report.cells import cell, number, percent, points, title
from wmplan.runs.summary import Blame

_FORESEEN = 0.5  # share of first collisions
_FALSE_ALARMS = 0.25  # share of collision-free windows
_RETURN_ERROR = 0.5  # in standard deviations of the real return
_LEAST_SPREAD = 0.05  # of the mean return, for a task whose returns hardly vary


@dataclass(frozen=True)
class ModelEvidence:
    predictions: Predictions | None
    horizon: Horizon | None
    planning_horizon: int
    lacks: Collection[str] = ()  # the outputs that the model does not give
    from_pixels: bool = False
    timidity: Timidity | None = None


def collisions_matter(outcomes: Outcomes) -> bool:
    """Whether they are over their limit, or at least half of all failures."""
    rate, safe = outcomes.interval("collision"), outcomes.interval("safe_success")
    if not rate or not rate["mean"]:
        return False
    return rate["mean"] > outcomes.collision_limit or bool(safe and 2 * rate["mean"] >= 1 - safe["mean"])


def model_faults(outcomes: Outcomes, model: ModelEvidence) -> list[str]:
    """Each completes "The model is to blame: ..."."""
    found, predicted, horizon = [], model.predictions, model.horizon
    if collisions_matter(outcomes):
        if "cost" in model.lacks:
            found.append("it has no cost output, so the planner is never warned of a collision.")
        elif predicted and predicted.foreseen and below(predicted.foreseen, _FORESEEN):
            found.append(f"it did not see the collisions coming. {_foresight(predicted)}")
    if model.timidity and model.timidity.is_unfounded:
        found.append(
            f"it predicts a collision in {model.timidity.false_alarms} of {model.timidity.safe} episodes "
            "that reached the goal without one, played by a planner that ignored collisions."
        )
    if predicted:
        if predicted.false_alarms and above(predicted.false_alarms, _FALSE_ALARMS):
            found.append(
                f"it predicts a collision in {percent(predicted.false_alarms['mean'])} of the stretches that "
                "had none."
            )
        allowed = _RETURN_ERROR * max(predicted.return_spread, _LEAST_SPREAD * abs(predicted.real_return))
        if allowed and above(predicted.optimism, allowed):
            found.append(
                f"over {model.planning_horizon} steps of the agent's actions it imagines a return of "
                f"{number(predicted.imagined_return)}, and the real one is {number(predicted.real_return)}."
            )
        elif allowed and predicted.return_error > allowed:
            found.append(
                f"its error in the return of {model.planning_horizon} steps is "
                f"{number(predicted.return_error)}, where real returns vary by "
                f"{number(predicted.return_spread)}."
            )
    # The error of an image is no guide to that of a plan, since a planner never reads decoded pixels.
    if horizon and not (model.from_pixels or horizon.censored) and 2 * horizon.steps < model.planning_horizon:
        found.append("its forecasts leave the tolerance in the first half of a plan.")
    return found


def _foresight(predicted: Predictions) -> str:
    return (
        f"From a few steps before, it predicted {cell(predicted.foreseen, percent)} of the first collisions "
        f"in {predicted.collisions} episodes."
    )


def against_oracle(outcomes: Outcomes, oracle: Sequence[EpisodeRow]) -> str:
    figure, gain = outcomes.figure, outcomes.gain_over(oracle, outcomes.figure)
    written = cell(gain, number) if figure == "return" else f"{cell(gain, points)} points"
    return (
        f"The oracle, the same planner on the true simulator, has a {title(figure)} of "
        f"{outcomes.written(summarise([oracle])[figure])}, and the agent's differs by {written}."
    )


def assign_blame(
    outcomes: Outcomes, model: ModelEvidence, oracle: Sequence[EpisodeRow] | None, failed: bool
) -> tuple[Blame | None, list[str]]:
    """Nothing is blamed unless the agent has `failed` or trails the oracle, nor for want of evidence."""
    of_model, of_planner = model_faults(outcomes, model), []
    if oracle and below(outcomes.gain_over(oracle, outcomes.figure), 0):
        of_model.insert(0, "the same planner does better on the true simulator.")
    elif not failed:
        return None, [f"The model has a weakness: {text}" for text in of_model]
    if oracle:
        if failed and _oracle_fails(outcomes, oracle):
            of_planner.append("it falls short even on the true simulator.")
    elif not of_model and (predicted := _cleared(outcomes, model)):
        foresight = f" {_foresight(predicted)}" if collisions_matter(outcomes) else ""
        of_planner.append(
            f"the model's returns hold over the planning horizon, and its forecasts for {model.horizon}, on "
            f"the agent's episodes and on random ones.{foresight} Other states are not checked."
        )
    reasons = [f"The model is to blame: {text}" for text in of_model[:1]]
    reasons += [f"Also, {text}" for text in of_model[1:]]
    reasons += [f"The planner, with its horizon and objective, is to blame: {text}" for text in of_planner]
    if not reasons:
        return None, ["The evidence does not say whether the model or the planner is to blame."]
    return "both" if of_model and of_planner else "model" if of_model else "planner", reasons


def _oracle_fails(outcomes: Outcomes, oracle: Sequence[EpisodeRow]) -> bool:
    return rule(replace(outcomes, agent=oracle)).agent_failed


def _cleared(outcomes: Outcomes, model: ModelEvidence) -> Predictions | None:
    """The predictions, if every check of the model was made and none is borderline."""
    predicted, horizon = model.predictions, model.horizon
    if not (predicted and horizon and (horizon.censored or horizon.steps >= model.planning_horizon)):
        return None
    if collisions_matter(outcomes) and not (predicted.foreseen and above(predicted.foreseen, _FORESEEN)):
        return None
    # With no safe way to the goal to test it on, the model may be seeing obstacles that are not there.
    return None if model.timidity and not model.timidity.safe else predicted

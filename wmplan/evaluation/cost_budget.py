"""Fits the weight of collisions to `objective.cost_budget`, on validation episodes.

The multiplier from training suits the agent that collected the data. The agent that is scored does not
explore, and may have another planner or another budget.
"""

import math
from dataclasses import replace

import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.agents.multiplier import LARGEST, SMALLEST, no_cost
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream
from wmplan.evaluation.context import Context
from wmplan.evaluation.utility.scores import column
from wmplan.planners.policy import Policy
from wmplan.runs.summary import Calibration, CalibrationTrial

TRIALS = 6
_STRIDE = 4  # the factor between trials, until one has kept the budget and another has not


def with_multiplier(params: Params, multiplier: float) -> Params:
    return params._replace(scales=params.scales._replace(multiplier=np.float32(multiplier)))


def calibrate(context: Context) -> Calibration | None:
    """Sets the multiplier in `context.params`. None without a budget, or for an agent that does not plan."""
    budget, agent = context.config.objective.budget, context.runner.agent
    plans = isinstance(agent, Mpc) and not isinstance(agent.planner, Policy)
    if budget is None or not (plans and context.envs and context.can_plan):
        return None
    trained = context.params.scales.multiplier
    multiplier, trials = 1.0 if trained is None else float(trained), list[CalibrationTrial]()
    while len(trials) < TRIALS and all(trial["multiplier"] != multiplier for trial in trials):
        trials.append(_trial(context, multiplier, budget))
        multiplier = _next_multiplier(trials)
    if kept := [trial for trial in trials if trial["kept"]]:
        chosen = max(kept, key=lambda trial: (trial["return"], trial["multiplier"]))
    else:
        chosen = min(trials, key=lambda trial: (trial["cost"], trial["multiplier"]))
    context.params = with_multiplier(context.params, chosen["multiplier"])
    return {"cost_budget": budget, "multiplier": chosen["multiplier"], "kept": bool(kept), "trials": trials}


def _trial(context: Context, multiplier: float, budget: float) -> CalibrationTrial:
    config = context.config
    trying = replace(context, params=with_multiplier(context.params, multiplier), stream=Stream.VALIDATION)
    label = f"Cost budget {budget:g}, multiplier {multiplier:.3g}"
    rows = trying.play(context.runner, config.eval.validation_episodes, label).rows
    context.env_steps += trying.env_steps
    costs = column(rows, "cost")
    if not costs:
        raise no_cost(config.env.cost_key)
    # The best of several noisy trials is optimistic, so a trial needs one standard error to spare.
    spare = np.std(costs, ddof=1) / math.sqrt(len(costs)) if len(costs) > 1 else 0.0
    return {
        "multiplier": multiplier,
        "cost": float(np.mean(costs)),
        "return": float(np.mean(column(rows, "return"))),
        "kept": bool(np.mean(costs) + spare <= budget),
    }


def _next_multiplier(trials: list[CalibrationTrial]) -> float:
    """Bisection on a log scale."""
    enough = [trial["multiplier"] for trial in trials if trial["kept"]]
    too_low = [trial["multiplier"] for trial in trials if not trial["kept"]]
    if enough and too_low:
        return math.sqrt(min(enough) * max(too_low))
    return max(min(enough) / _STRIDE, SMALLEST) if enough else min(max(too_low) * _STRIDE, LARGEST)


def budget_warnings(calibration: Calibration | None) -> list[str]:
    if not calibration or calibration["kept"]:
        return []
    lowest = min(trial["cost"] for trial in calibration["trials"])
    return [
        f"No multiplier was shown to keep objective.cost_budget={calibration['cost_budget']:g}: the lowest "
        f"mean cost on validation episodes was {lowest:.3g}. The model may not foresee the cost, or no plan "
        "within the horizon avoids it. Try more train.env_steps, or a longer agent.horizon."
    ]

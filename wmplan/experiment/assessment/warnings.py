"""The warnings in an assessment's summary."""

import numpy as np

from wmplan.evaluation.context import Context
from wmplan.experiment.run_warnings import MAX_KEYS_LISTED, environment_warnings, signal_warnings
from wmplan.models.outside.predictor import Predictor
from wmplan.report.axes import Scores


def assessment_warnings(context: Context, scores: Scores, predictor: Predictor) -> list[str]:
    config, environment = context.config, context.environment
    utility = scores["utility"][config.agent.planner]
    if context.can_plan:
        seen = {name: utility[name] is not None for name in ("success", "collision", "cost")}
        found = signal_warnings(config.env, seen, set(environment.notes.info_keys))
    else:
        remedy = "--set objective.reward=module:function"
        if not context.forecaster.decodes:
            remedy = "--set goals.channels=... --set goals.tolerance=..., which gives it goals to reach"
        found = [
            "The model predicts no reward, so utility is not measured, and the held-out episodes are of "
            f"random actions. To plan with it, add {remedy}"
        ]
    if config.objective.reward and "reward" in predictor.interface.signals:
        found.append("objective.reward takes the place of the reward that the model predicts.")
    if config.objective.margin and "clearance" not in predictor.interface.signals:
        found.append("objective.margin has no effect, since the model predicts no 'clearance'.")
    if predictor.diverged:
        found.append(
            f"The model gave NaN or infinity for {predictor.diverged:,} of {predictor.rollouts:,} plans. The "
            "planner passed over them."
        )
    if utility["diverged"]:
        found.append(f"The simulation diverged in {utility['diverged']} episodes, which count as failures.")
    if context.held_out and context.forecaster.decodes and not environment.spec.image:
        moved = np.ptp(np.concatenate([episode.rows.obs for episode in context.held_out]), 0) > 1e-6
        if unscored := [environment.channels[i] for i in np.flatnonzero(moved & ~context.moments.varies)]:
            found.append(
                f"Random actions never changed {', '.join(unscored[:MAX_KEYS_LISTED])}, so rollout error "
                "has no scale there and leaves that out."
            )
    return found + environment_warnings(config.env, environment)

"""Stops a run at the first number that is not finite, and says where it came from."""

import numpy as np

from wmplan.core.episode import Step
from wmplan.core.errors import RunError
from wmplan.core.spec import Spec


def check_step(spec: Spec, step: Step, seed: int, row: int) -> None:
    if step.diverged or (np.isfinite(step.obs).all() and np.isfinite(step.reward)):
        return
    named = zip([*spec.channels, "reward"], [*step.obs, step.reward], strict=True)
    name, value = next((name, value) for name, value in named if not np.isfinite(value))
    shown = "NaN" if np.isnan(value) else value
    raise RunError(f"The env gave {shown} in {name}, at agent step {row} of the episode with seed {seed}.")


def check_action(action: np.ndarray, seed: int, row: int) -> None:
    if not np.isfinite(action).all():
        raise RunError(
            f"The planner has no action at agent step {row} of the episode with seed {seed}: every "
            "candidate scored NaN, or the plan itself is NaN. Nothing was sent to the env."
        )

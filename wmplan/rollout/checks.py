"""Stops a run at the first number that float32 cannot hold or square, and says where it came from."""

import numpy as np

from wmplan.core.episode import LARGEST, Step, in_range
from wmplan.core.errors import RunError
from wmplan.core.spec import Spec


def check_step(spec: Spec, step: Step, seed: int, row: int) -> None:
    clearance = step.clearance if np.isfinite(step.clearance) else 0.0  # NaN and infinity mean there is none
    if step.diverged or (in_range(step.obs).all() and in_range(step.reward) and in_range(clearance)):
        return
    named = zip([*spec.channels, "reward", "clearance"], [*step.obs, step.reward, clearance], strict=True)
    name, value = next((name, value) for name, value in named if not in_range(value))
    where = f"in {name}, at agent step {row} of the episode with seed {seed}."
    if np.isnan(value):
        raise RunError(f"The env gave NaN {where}")
    raise RunError(
        f"The env gave {value:.3g} {where} Training squares it in float32, which needs a magnitude below "
        f"{LARGEST:.1e}. Rescale or clip it in the env."
    )


def check_action(action: np.ndarray, seed: int, row: int) -> None:
    if not np.isfinite(action).all():
        raise RunError(
            f"The planner has no action at agent step {row} of the episode with seed {seed}: every "
            "candidate scored NaN, or the plan itself is NaN. Nothing was sent to the env."
        )

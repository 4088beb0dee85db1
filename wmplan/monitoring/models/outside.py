"""A user's model that follows the `predict` contract. It is handed rows in the log's own units."""

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import in_range
from wmplan.models.outside.user_code import UserCode


class InOwnUnits:
    clock = False

    def __init__(self, code: UserCode, context: int, mean: np.ndarray, std: np.ndarray) -> None:
        """`mean` and `std` are those of the channels and then the commands."""
        self._code, self.context, self._mean, self._std = code, context, mean, std

    def predict(
        self, obs: Float[np.ndarray, "b t c"], actions: np.ndarray, plans: Float[np.ndarray, "b n h a"]
    ) -> dict[str, Float[np.ndarray, "b n h c"]]:
        channels, commands = slice(obs.shape[2]), slice(obs.shape[2], None)
        arguments = [
            (x * self._std[part] + self._mean[part]).astype(np.float32)
            for x, part in ((obs, channels), (actions, commands), (plans, commands))
        ]
        given = f"given obs {list(obs.shape)} and plans {list(plans.shape)}"
        found = self._code.call("predict", *arguments, ["obs"], doing=f"when it was {given}").get("obs")
        if found is None:
            raise self._code.breach("predict", "returned no key 'obs'")
        if found.shape != (shape := (*plans.shape[:3], obs.shape[2])):
            problem = f"returned 'obs' of the shape {list(found.shape)}, {given}. It must be {list(shape)}"
            raise self._code.breach("predict", problem)
        if not in_range(found).all():
            raise self._code.breach("predict", f"returned NaN or a huge number in 'obs', {given}")
        return {
            "obs": ((found - self._mean[channels]) / self._std[channels]).clip(-1e6, 1e6).astype(np.float32)
        }

"""How unexpected each row of a clip is, to a model and to the controls."""

from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core import host_calls, optional
from wmplan.core.chunks import in_chunks
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params, Scales, WorldModel
from wmplan.evaluation.plausibility.clips import Clips

WARM_UP = 2  # rows that are not scored: a velocity needs two observations


def scaled_error(scales: Scales, forecast: Any, obs: Any, xp: ModuleType = jnp) -> Any:
    """Root mean square over the channels that change, each in units of its typical step."""
    changes = scales.change_std > 0
    error = xp.where(changes, (forecast - obs) / xp.where(changes, scales.change_std, 1), 0)
    return xp.sqrt((error**2).sum(-1) / xp.maximum(changes.sum(), 1))


class SurpriseScorer:
    """Uses the model's own `surprise` if it has one, and else the error of its one-step forecast."""

    def __init__(self, model: WorldModel, is_image: bool = False) -> None:
        self.model = model
        self._is_image = is_image
        self._batch_size = 8 if is_image else 64
        self._surprise = host_calls.compiler(model)(jax.vmap(self._surprise_of_clip, (None, 0)))
        self.initial_weights = jax.jit(model.init) if optional.is_trainable(model) else None

    def surprise(self, params: Params, clips: Clips) -> Float[np.ndarray, "n t-2"]:
        """Nothing is sampled, so both clips of a pair get the same values before their event."""
        values = in_chunks(partial(self._surprise, params), clips, size=self._batch_size)[:, WARM_UP:]
        if not np.isfinite(values).all():
            raise RunError("The model's surprise is NaN or infinite.")
        return values

    def extrapolate(self, scales: Scales, clips: Clips, momentum: float) -> Float[np.ndarray, "n t-2"]:
        """The error of persistence at a `momentum` of 0, and of constant velocity at 1."""
        scales = self._step_scales(jax.device_get(scales), np)
        errors = []
        for clip in clips.frames:  # one at a time, since images in float32 are large
            frames = clip.astype(np.float32)
            forecast = frames[1:-1] + momentum * (frames[1:-1] - frames[:-2])
            errors.append(scaled_error(scales, forecast, frames[2:], np))
        return np.stack(errors)

    def _step_scales(self, scales: Scales, xp: ModuleType) -> Scales:
        """All pixels share one typical step, so that one which hardly ever changes is not magnified."""
        if not self._is_image:
            return scales
        typical_step = xp.sqrt((scales.change_std**2).mean())
        return scales._replace(change_std=xp.full_like(scales.change_std, typical_step))

    def _surprise_of_clip(self, params: Params, clip: Clips) -> Array:
        model = self.model

        def step(belief: Any, row: Clips) -> tuple[Any, Array]:
            if own_surprise := optional.surprise(model):
                value = own_surprise(params, belief, row.actions, row.frames)
            else:
                forecast = model.decode(params, model.imagine(params, belief, row.actions, None))
                value = scaled_error(self._step_scales(params.scales, jnp), forecast, row.frames)
            return model.observe(params, belief, row.actions, row.frames, None), value

        # A clip starts as an episode does, with no action before it.
        return jax.lax.scan(step, model.initial(params), clip._replace(actions=clip.actions.at[0].set(0)))[1]

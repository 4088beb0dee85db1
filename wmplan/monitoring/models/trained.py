"""A `WorldModel`, such as `rssm` or a user's own, trained on a log's healthy rows."""

from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from wmplan import registry
from wmplan.core import optional
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError, RunError
from wmplan.core.protocols import Params, Scales, WorldModel
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.replay import Replay
from wmplan.monitoring.series import Series
from wmplan.training.learner import Learner, as_params

CONTEXT = 16
_BATCH, _PER_CALL, _MAX_CALLS, _PATIENCE, _HELD_OUT, _LEARNING_RATE = 16, 50, 60, 4, 0.2, 1e-3


def _as_actions(commands: np.ndarray) -> np.ndarray:
    """A model needs at least one action."""
    return commands if commands.shape[-1] else np.zeros((*commands.shape[:-1], 1), np.float32)


class _Programs:
    def __init__(self, kind: Any, name: str, channels: int, commands: int) -> None:
        self.spec = Spec((Field((), channels),), Actions(max(commands, 1)), max_steps=CONTEXT)
        self.model: WorldModel = kind(self.spec, **registry.options("model", name, {}))
        registry.require("model", name, self.model, WorldModel)
        if "obs" in optional.lacks(self.model):
            raise InputError(f"A monitor forecasts a log, and the model {name!r} has no decoder.")
        self.learner = Learner(self.model, None, _LEARNING_RATE, average_over=50)
        self.paths = jax.jit(jax.vmap(self._path, (None, 0, 0, 0)))

    def _path(self, params: Params, obs: Array, actions: Array, plan: Array) -> Float[Array, "h c"]:
        def observe(belief: Any, row: tuple[Array, Array]) -> tuple[Any, None]:
            return self.model.observe(params, belief, *row, None), None

        def imagine(belief: Any, action: Array) -> tuple[Any, Array]:
            belief = self.model.imagine(params, belief, action, None)
            return belief, self.model.decode(params, belief)

        belief = jax.lax.scan(observe, self.model.initial(params), (actions, obs))[0]
        return jax.lax.scan(imagine, belief, plan)[1]


_programs = cache(_Programs)  # logs of one shape share the compiled programs


class Trained:
    context, clock = CONTEXT, False

    def __init__(self, name: str, channels: int, commands: int) -> None:
        """`params` has the right shapes from the start, and its values after `fit`."""
        self._programs = _programs(registry.find("model", name), name, channels, commands)
        one, ones = np.float32(1), np.ones(channels, np.float32)
        scales = Scales(0 * ones, ones, ones, one, 0 * one, 0 * one)
        self.params = Params(jax.eval_shape(self._programs.model.init, jax.random.key(0)), scales)

    def _replay(self, rows: Series) -> Replay:
        replay, zeros = Replay(self._programs.spec, len(rows.first)), np.zeros(len(rows.first))
        replay.add(
            Batch(rows.obs, _as_actions(rows.commands), zeros, zeros, zeros + np.nan, zeros + 1, rows.first)
        )
        return replay

    def fit(self, rows: Series, seed: int) -> None:
        """Stops early when the forecasts of the last rows no longer improve."""
        cut, rng = round(len(rows.first) * (1 - _HELD_OUT)), np.random.default_rng(seed)
        changes = np.diff(rows.obs, axis=0)[~rows.first[1:]]
        scales = self.params.scales._replace(change_std=np.sqrt((changes**2).mean(0)))
        replay, held_out = self._replay(rows.part(0, cut)), self._replay(rows.part(cut))
        late = held_out.sample(rng, (256,), CONTEXT + 1)
        learner, key = self._programs.learner, jax.random.key(seed)
        state, least, best_call = learner.init(key), np.inf, 0
        for call in range(1, _MAX_CALLS + 1):
            state, *_ = learner.update(state, scales, replay.sample(rng, (_PER_CALL, _BATCH), CONTEXT), key)
            params = as_params(state.average, scales)
            paths = self._programs.paths(params, late.obs[:, :-1], late.action[:, :-1], late.action[:, -1:])
            if (error := float(np.abs(paths[:, 0] - late.obs[:, -1])[~late.first[:, -1]].mean())) < least:
                least, best_call, self.params = error, call, jax.device_get(params)
            if call >= best_call + _PATIENCE:
                break
        if not best_call:
            raise RunError("The monitor's loss became NaN or infinite.")

    def predict(
        self, obs: Float[np.ndarray, "b t c"], actions: np.ndarray, plans: Float[np.ndarray, "b n h a"]
    ) -> dict[str, Float[np.ndarray, "b n h c"]]:
        params, (count, candidates, horizon, _) = jax.device_put(self.params), plans.shape
        past = (np.repeat(x, candidates, 0) for x in (obs, _as_actions(actions)))
        flat = _as_actions(plans).reshape(count * candidates, horizon, -1)
        paths = in_chunks(lambda *x: self._programs.paths(params, *x), *past, flat, size=256)
        return {"obs": np.nan_to_num(paths, nan=1e6).clip(-1e6, 1e6).reshape(count, candidates, horizon, -1)}

"""Calls `predict` in batches of a bounded size, in the env's units, and checks every result."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from wmplan.core.episode import Episode, in_range
from wmplan.core.protocols import Outcome
from wmplan.core.spec import Spec
from wmplan.models.outside.interface import SIGNALS, Interface
from wmplan.models.outside.user_code import UserCode

MAX_PLANS, MAX_BYTES = 4096, 2**26  # in one call, unless model.max_batch says otherwise
_KEYS = ["obs", *SIGNALS]
_ABSENT = Outcome(reward=np.nan)
_ROUNDING = 1e-4  # by which a chance may leave [0, 1]


class Past(NamedTuple):
    """The last rows of an episode so far, with actions in [-1, 1]."""

    obs: Shaped[np.ndarray, "t o"]
    actions: Float[np.ndarray, "t a"]
    rows: int  # in the whole episode so far

    @classmethod
    def of(cls, episode: Episode, row: int) -> "Past":
        return cls(episode.rows.obs[: row + 1], episode.actions[: row + 1], row + 1)


class Prediction(NamedTuple):
    obs: Float[np.ndarray, "b n h o"]  # o is 0 if it was not asked for
    outcome: Outcome  # each [b n h]; the reward is NaN without one, and throughout a rollout that diverged


class Predictor:
    def __init__(self, code: UserCode, spec: Spec, interface: Interface, max_batch: int = 0) -> None:
        self.code, self.spec, self.interface, self._max_batch = code, spec, interface, max_batch
        self.keys: frozenset[str] | None = None  # those of the first result; every later one needs the same
        self.rollouts = self.diverged = 0

    @property
    def signals(self) -> tuple[str, ...]:
        """Those that the model has returned."""
        return tuple(name for name in SIGNALS if name in (self.keys or ()))

    def predict(
        self,
        pasts: Sequence[Past],
        plans: Float[np.ndarray, "b n h a"],
        *,
        with_obs: bool = True,
        own_reward: bool = False,
        may_diverge: bool = False,
    ) -> Prediction:
        """`own_reward` leaves objective.reward out. Without `may_diverge`, NaN and infinity are errors."""
        shape, by_length = plans.shape[:3], defaultdict[int, list[int]](list)
        obs = np.empty((*shape, self.spec.obs_size * with_obs), np.float32)
        outcome = Outcome._make(np.full(shape, value, np.float32) for value in _ABSENT)
        for index, past in enumerate(pasts):
            by_length[self.interface.context or min(past.rows, len(past.obs))].append(index)
        for length, indices in by_length.items():
            episodes, candidates = self._batch_shape(length, *shape[1:])
            for first in range(0, len(indices), episodes):
                some = indices[first : first + episodes]
                for start in range(0, shape[1], candidates):
                    part = some, slice(start, start + candidates)
                    result = self._call(
                        [pasts[i] for i in some], length, plans[part], own_reward, may_diverge
                    )
                    if with_obs:
                        obs[part] = self.interface.obs_from_model(result["obs"])
                    for name in result.keys() - {"obs"}:
                        getattr(outcome, name)[part] = result[name]
        return Prediction(obs, outcome)

    def real_rewards(
        self,
        obs: Shaped[np.ndarray, "n o"],
        actions: Float[np.ndarray, "n a"],
        next_obs: Shaped[np.ndarray, "n o"],
    ) -> Float[np.ndarray, " n"]:
        """objective.reward for real steps."""
        before, after = (self.interface.obs_to_model(x).astype(np.float32) for x in (obs, next_obs))
        rewards = self._reward(before, self.interface.actions_to_model(self.spec.actions, actions), after)
        if not in_range(rewards).all():
            raise self.code.breach("reward", "gave NaN or infinity for a real step")
        return rewards

    def _batch_shape(self, length: int, candidates: int, horizon: int) -> tuple[int, int]:
        """The most episodes and the most candidates for one call."""
        row_bytes = 4 * self.spec.obs_size
        limit = self._max_batch or max(min(MAX_PLANS, MAX_BYTES // (horizon * row_bytes)), 1)
        return max(min(limit // candidates, MAX_BYTES // (length * row_bytes)), 1), min(limit, candidates)

    def _history(self, pasts: Sequence[Past], length: int) -> tuple[np.ndarray, np.ndarray]:
        """An episode that is shorter than the context is preceded by copies of its first row."""
        back = np.arange(-length, 0)
        places = [np.maximum(back, -min(past.rows, len(past.obs))) for past in pasts]
        obs = np.stack([past.obs[place] for past, place in zip(pasts, places, strict=True)])
        actions = np.stack([past.actions[place] for past, place in zip(pasts, places, strict=True)])
        actions = self.interface.actions_to_model(self.spec.actions, actions)
        actions[np.array([[past.rows] for past in pasts]) + back <= 0] = 0  # no action led to a reset
        return self.interface.obs_to_model(obs), actions

    def _call(
        self, pasts: Sequence[Past], length: int, plans: np.ndarray, own_reward: bool, may_diverge: bool
    ) -> dict[str, np.ndarray]:
        arguments = *self._history(pasts, length), self.interface.actions_to_model(self.spec.actions, plans)
        given = "given obs {}, actions {} and plans {}".format(*(list(x.shape) for x in arguments))
        if self.spec.actions.discrete and not self.interface.one_hot:
            given += " (each action is the env's integer)"
        result = self.code.call("predict", *arguments, _KEYS, doing=f"in `predict`, {given}")
        result = self._checked(result, plans.shape[:3], given)
        diverged = self._diverged(result, may_diverge, given)
        if self.code.reward and not own_reward:
            result["reward"] = self._planned_rewards(pasts, plans, result["obs"])
            diverged |= self._diverged({"reward": result["reward"]}, may_diverge, given, "reward")
        if diverged.any() and "reward" in result:
            result["reward"] = np.where(diverged[..., None], np.nan, result["reward"])
        self.rollouts, self.diverged = self.rollouts + diverged.size, self.diverged + int(diverged.sum())
        return result

    def _checked(
        self, result: dict[str, np.ndarray], shape: tuple[int, ...], given: str
    ) -> dict[str, np.ndarray]:
        if "obs" not in result:
            raise self.code.breach("predict", f"returned no key 'obs' from `predict`, only {sorted(result)}")
        self.keys = self.keys or frozenset(result)
        if changed := sorted(self.keys.symmetric_difference(result) & set(SIGNALS)):
            raise self.code.breach("predict", f"returned the key {changed[0]!r} from some calls only")
        known = {key: value for key, value in result.items() if key in _KEYS}
        for key, value in known.items():
            expected, axes = (shape + self.interface.obs_shape, ", ...") if key == "obs" else (shape, "")
            if value.shape != expected:
                problem = f"returned {key!r} with the shape {list(value.shape)}, {given}."
                raise self.code.breach("predict", f"{problem} It must be [b, n, h{axes}] = {list(expected)}")
        for key in known.keys() & {"cost", "continues"}:
            if (outside := np.isfinite(known[key]) & (abs(known[key] - 0.5) > 0.5 + _ROUNDING)).any():
                problem = f"returned {known[key][outside][0]:.4g} in {key!r}, which is a chance from 0 to 1."
                raise self.code.breach("predict", f"{problem} Clip it, or apply a sigmoid to a logit")
        return known

    def _diverged(
        self, result: dict[str, np.ndarray], allowed: bool, given: str, method: str = "predict"
    ) -> np.ndarray:
        """[b n] Whether each rollout holds a number that float32 cannot square."""
        diverged = np.zeros(next(iter(result.values())).shape[:2], bool)
        for key, value in result.items():
            value = np.minimum(value, 0) if key == "clearance" else value  # infinite means no obstacle
            if in_range(float(value.min())) and in_range(float(value.max())):
                continue
            bad = ~in_range(value)
            if not allowed:
                where = np.argwhere(bad)[0]
                number = "NaN" if np.isnan(value[*where]) else f"{value[*where]:.3g}"
                raise self.code.breach(method, f"returned {number} in {key!r} at {where.tolist()}, {given}")
            diverged |= bad.reshape(*diverged.shape, -1).any(-1)
        return diverged

    def _planned_rewards(self, pasts: Sequence[Past], plans: np.ndarray, after: np.ndarray) -> np.ndarray:
        before = np.empty(after.shape, np.float32)
        before[:, :, 0] = self.interface.obs_to_model(np.stack([past.obs[-1:] for past in pasts]))
        before[:, :, 1:] = after[:, :, :-1]
        actions = self.interface.actions_to_model(self.spec.actions, plans)  # the model may alter its copy
        flat = (x.reshape(-1, *x.shape[3:]) for x in (before, actions, after.astype(np.float32)))
        return self._reward(*flat).reshape(plans.shape[:3])

    def _reward(self, *arguments: np.ndarray) -> np.ndarray:
        given = "given observations {} and actions {}".format(*(list(x.shape) for x in arguments))
        rewards = self.code.call("reward", *arguments, doing=f"when {given}")
        if rewards.shape != arguments[0].shape[:1]:
            problem = f"returned the shape {list(rewards.shape)}, {given}. It must give a number for each row"
            raise self.code.breach("reward", problem)
        return np.array(rewards, np.float32)


def unknown_keys(keys: frozenset[str]) -> list[str]:
    """A warning for each result that is not read."""
    hints = {key: difflib.get_close_matches(key, _KEYS, n=1) for key in sorted(keys.difference(_KEYS))}
    return [
        f"The model returns the key {key!r}, which is not read. "
        + (f"Did you mean {hint[0]!r}?" if hint else f"These are: {', '.join(_KEYS)}.")
        for key, hint in hints.items()
    ]

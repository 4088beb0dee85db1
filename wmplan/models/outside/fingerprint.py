"""An outside model's outputs on fixed cases. Its weights cannot be read, so these show when they change."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from wmplan.core.episode import Episode
from wmplan.core.spec import Spec
from wmplan.models.outside.predictor import Past, Predictor, Request

_STARTS, _ROWS = 8, 16
_PLANS, _IMAGE_PLANS = 32, 2
_CHANNELS = 64  # a larger observation is averaged down to this many
_DRAWS = 8  # of a stochastic model
# A stochastic model has changed if this share of a channel's outputs moved by this many standard errors.
_SHARE, _STANDARD_ERRORS = 0.1, 5.0


class Cases(NamedTuple):
    obs: Shaped[np.ndarray, "b t o"]  # the last rows of each history, the newest last
    actions: Float[np.ndarray, "b t a"]
    rows: Int[np.ndarray, " b"]  # how many of them are real
    plans: Float[np.ndarray, "b n h a"]


class Fingerprint(NamedTuple):
    cases: Cases
    mean: Float[np.ndarray, "b n h outputs"]
    variance: Float[np.ndarray, "b n h outputs"]  # of the mean; 0 for a deterministic model

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.mean.tobytes()).hexdigest()[:16]

    def matches(self, predictor: Predictor, tolerance: float) -> bool:
        """`tolerance` is the change in a channel, as a share of its spread, that counts as rounding."""
        now = take_fingerprint(predictor, self.cases)
        if now.mean.shape != self.mean.shape:
            return False
        before, gap = self.mean.astype(np.float64), now.mean.astype(np.float64) - self.mean
        # Medians, since one rollout that diverges would otherwise set the scale.
        centre = np.median(before, (0, 1, 2))
        spread = np.median(np.abs(before - centre), (0, 1, 2))
        rounding = tolerance * (spread + np.abs(before - centre) + 0.01 * np.abs(before) + 1e-6)
        if not predictor.interface.stochastic:
            return bool((np.square(gap / np.maximum(rounding, 1e-100)).mean((0, 1, 2)) <= 1).all())
        moved = np.abs(gap) > rounding + _STANDARD_ERRORS * np.sqrt(self.variance + now.variance)
        return bool((moved.mean((0, 1, 2)) <= _SHARE).all())


def make_cases(spec: Spec, episodes: Sequence[Episode], horizon: int) -> Cases:
    """Starts from early to late in the episodes, with plans that hold their actions and so travel far."""
    rng, obs, actions, rows = np.random.default_rng(0), [], [], []
    for i in range(_STARTS):
        episode = episodes[i % len(episodes)]
        row = i * episode.length // _STARTS
        window = np.maximum(np.arange(row + 1 - _ROWS, row + 1), 0)
        obs.append(episode.rows.obs[window])
        actions.append(episode.actions[window])
        rows.append(min(row + 1, _ROWS))
    shape = _STARTS, _IMAGE_PLANS if spec.image else _PLANS, 1
    first, second = rng.uniform(-1.5, 1.5, (2, *shape, spec.actions.size))
    plans = np.where(np.arange(horizon)[:, None] <= rng.integers(horizon, size=(*shape, 1)), first, second)
    return Cases(np.stack(obs), np.stack(actions), np.array(rows), plans.clip(-1, 1).astype(np.float32))


def take_fingerprint(predictor: Predictor, cases: Cases) -> Fingerprint:
    pasts = [Past(obs, actions, int(rows)) for obs, actions, rows in zip(*cases[:3], strict=True)]

    def outputs() -> Float[np.ndarray, "b n h outputs"]:
        obs, outcome = predictor.predict(pasts, cases.plans, own_reward=True, may_diverge=True)
        obs, signals = (np.nan_to_num(x).clip(-1e15, 1e15) for x in (obs, np.stack(outcome, -1)))
        if obs.shape[-1] > _CHANNELS:
            obs = np.stack([obs[..., i::_CHANNELS].mean(-1) for i in range(_CHANNELS)], -1)
        if "value" in predictor.interface.extras:
            value = predictor.results(pasts, cases.plans, Request(False, may_diverge=True))["value"]
            signals = np.concatenate([signals, np.nan_to_num(value).clip(-1e15, 1e15)[..., None]], -1)
        return np.concatenate([obs, signals], -1)

    if not predictor.interface.stochastic:
        return Fingerprint(cases, mean := outputs(), np.zeros_like(mean))
    draws = np.stack([outputs() for _ in range(_DRAWS)])
    return Fingerprint(cases, draws.mean(0), draws.var(0, ddof=1) / _DRAWS)

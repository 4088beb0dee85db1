"""Running statistics of everything trained on, for normalising and for scaling errors."""

from typing import Any, NamedTuple

import jax
import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.protocols import Scales


class Moment(NamedTuple):
    """Count, mean and summed squared deviation, merged without cancellation (Chan et al., 1979)."""

    seen: Any
    mean: Any
    squares: Any

    @classmethod
    def empty(cls, *shape: int) -> "Moment":
        return cls(np.zeros(()), np.zeros(shape), np.zeros(shape))

    def add(self, values: np.ndarray) -> "Moment":
        if not len(values):
            return self
        values = values.astype(np.float64)
        seen, gap = self.seen + len(values), values.mean(0) - self.mean
        squares = self.squares + len(values) * (values.var(0) + gap**2 * self.seen / seen)
        return Moment(seen, self.mean + gap * (len(values) / seen), squares)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.squares / max(self.seen, 1))

    @property
    def rms(self) -> np.ndarray:
        return np.hypot(self.mean, self.std)


class Moments(NamedTuple):
    obs: Moment
    change: Moment  # of |obs[t + 1] - obs[t]| within episodes; its mean is the scale of MASE
    reward: Moment
    # These three hold only the steps on which the env reported them.
    clearance: Moment
    cost: Moment
    success: Moment

    @classmethod
    def empty(cls, obs_size: int) -> "Moments":
        return cls(Moment.empty(obs_size), Moment.empty(obs_size), *(Moment.empty() for _ in range(4)))

    def add(self, episode: Episode) -> "Moments":
        rows = episode.rows
        reported = (column[np.isfinite(column)] for column in (rows.clearance, rows.cost, rows.success))
        obs = rows.obs.astype(np.float32)  # a difference of uint8 pixels would wrap around
        values = obs, np.abs(np.diff(obs, axis=0)), rows.reward[1:], *reported
        return Moments._make(moment.add(value) for moment, value in zip(self, values, strict=True))

    @property
    def varies(self) -> np.ndarray:
        """Whether each channel varies by more than float32 rounding."""
        return self.obs.std > 2e-7 * np.abs(self.obs.mean) + 1e-12

    def scales(self) -> Scales:
        scales = Scales(
            obs_mean=self.obs.mean,
            obs_std=np.where(self.varies, self.obs.std, 1),
            change_std=np.where(self.varies, self.change.rms, 0),
            reward=self.reward.rms or 1,
            clearance=self.clearance.rms,
            has_cost=self.cost.mean > 0,
        )
        return jax.tree.map(lambda value: np.asarray(value, np.float32), scales)

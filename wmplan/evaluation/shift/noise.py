"""Sensor noise, in what the agent and the forecaster observe."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, Params
from wmplan.evaluation.forecaster import Forecaster


@dataclass(frozen=True)
class NoisyAgent:
    agent: Agent
    noise: np.ndarray  # [o] standard deviations
    sees_state: bool = False

    def initial(self, params: Params) -> Any:
        return self.agent.initial(params)

    def act(self, params: Params, carry: Any, obs: Array, key: Array) -> tuple[Any, Array]:
        draw = jax.random.normal(jax.random.fold_in(key, 99), obs.shape)
        return self.agent.act(params, carry, obs + self.noise * draw, key)


class NoisyForecaster(Forecaster):
    """Adds noise to what the model observes, but not to the ground truth that it is scored against."""

    noise: np.ndarray | None = None

    def _observed(self, episode: Episode) -> Episode:
        if self.noise is None:
            return episode
        obs, rng = episode.rows.obs, np.random.default_rng(episode.seed)
        noisy = obs + self.noise * rng.standard_normal(obs.shape, np.float32)
        return replace(episode, rows=episode.rows._replace(obs=noisy))

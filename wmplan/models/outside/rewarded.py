"""The oracle's simulator under objective.reward, so that it plans for the same reward as the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core.beliefs import imagine_path, predict_path
from wmplan.core.episode import in_range
from wmplan.core.protocols import Dynamics, Outcome, Params


@dataclass(frozen=True)
class Rewarded:
    """Only `follow_plan`, which is all that planning calls, has the other reward."""

    simulator: Dynamics
    reward: Callable[..., np.ndarray]  # of observations, actions and next observations

    runs_on_host = takes_whole_plans = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator, name)

    def follow_plan(self, params: Params, belief: Any, plan: Array, key: Array | None) -> tuple[Any, Outcome]:
        simulator = self.simulator
        beliefs = imagine_path(simulator, params, belief, plan, key)
        after = jax.vmap(simulator.decode, (None, 0))(params, beliefs)
        before = jnp.concatenate([simulator.decode(params, belief)[None], after[:-1]])
        shape = jax.ShapeDtypeStruct((len(plan),), jnp.float32)
        reward = jax.pure_callback(self._on_host, shape, before, plan, after, vmap_method="broadcast_all")
        outcome = predict_path(simulator, params, beliefs)
        return None, outcome._replace(reward=jnp.where(jnp.isnan(outcome.reward), jnp.nan, reward))

    def _on_host(self, *arguments: Any) -> np.ndarray:
        before, actions, after = (np.asarray(x).reshape(-1, x.shape[-1]) for x in arguments)
        usable = (in_range(before) & in_range(after)).all(-1)  # a simulation may diverge
        rewards = np.full(len(usable), np.nan, np.float32)
        rewards[usable] = self.reward(before[usable], actions[usable], after[usable])
        return rewards.reshape(arguments[0].shape[:-1])

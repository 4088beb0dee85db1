"""The oracle's simulator under objective.reward, so that it plans for the same reward as the model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core.beliefs import imagine_path, predict_path
from wmplan.core.episode import in_range
from wmplan.core.protocols import Dynamics, Outcome, Params
from wmplan.models.outside.predictor import Predictor


@dataclass(frozen=True)
class Rewarded:
    """Only `follow_plan`, which is all that planning calls, has the other reward."""

    simulator: Dynamics
    predictor: Predictor

    trained_elsewhere: ClassVar[bool] = True  # the user's function must run in ordinary Python

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator, name)

    def follow_plan(self, params: Params, belief: Any, plan: Array, key: Array | None) -> Outcome:
        simulator = self.simulator
        beliefs = imagine_path(simulator, params, belief, plan, key)
        after = jax.vmap(simulator.decode, (None, 0))(params, beliefs)
        before = jnp.concatenate([simulator.decode(params, belief)[None], after[:-1]])
        shape = jax.ShapeDtypeStruct((len(plan),), jnp.float32)
        reward = jax.pure_callback(self._on_host, shape, before, plan, after, vmap_method="broadcast_all")
        outcome = predict_path(simulator, params, beliefs)
        return outcome._replace(reward=jnp.where(jnp.isnan(outcome.reward), jnp.nan, reward))

    def _on_host(self, *arguments: Any) -> np.ndarray:
        before, actions, after = (np.asarray(x).reshape(-1, x.shape[-1]) for x in arguments)
        usable = (in_range(before) & in_range(after)).all(-1)  # a simulation may diverge
        rewards = np.full(len(usable), np.nan, np.float32)
        rewards[usable] = self.predictor.real_rewards(before[usable], actions[usable], after[usable])
        return rewards.reshape(arguments[0].shape[:-1])

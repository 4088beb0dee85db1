"""The true simulator as a model, which shows what a planner could do with a perfect one."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.core.episode import Step
from wmplan.core.protocols import Env, Outcome, Params
from wmplan.core.repeat import repeat_step


@dataclass(frozen=True)
class Simulator:
    """`observe` takes the env's state."""

    env: Env
    repeat: int

    def initial(self, params: Params) -> tuple[Any, Step]:
        return self.env.reset(jax.random.key(0))

    def observe(self, params: Params, belief: Any, action: Array, obs: Any, key: Array | None) -> Any:
        return obs, belief[1]

    def imagine(self, params: Params, belief: Any, action: Array, key: Array | None) -> Any:
        return repeat_step(self.env, belief[0], action, self.repeat)[:2]

    def decode(self, params: Params, belief: Any) -> Array:
        return belief[1].obs

    def predict(self, params: Params, belief: Any) -> Outcome:
        step: Step = belief[1]
        return Outcome(
            reward=jnp.where(step.diverged, jnp.nan, step.reward),
            cost=step.cost,
            continues=1.0 - step.terminated,
            clearance=jnp.where(jnp.isnan(step.clearance), jnp.inf, step.clearance),
        )

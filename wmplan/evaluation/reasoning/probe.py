"""Shows a model part of a scene, and asks what it saw and what it expects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.agents.objective import Objective
from wmplan.core import optional
from wmplan.core.beliefs import filter_beliefs, follow_plan, predict_path
from wmplan.core.chunks import in_chunks
from wmplan.core.errors import RunError
from wmplan.core.host_calls import compiler
from wmplan.core.protocols import Params, WorldModel
from wmplan.envs.mujoco.scenes import SceneSimulator
from wmplan.envs.task import Sim


class ModelProbe:
    """`sims` [n seen] are shown as observations, and `actions` [n rows a] continue beyond them."""

    def __init__(
        self, simulator: SceneSimulator, model: WorldModel, params: Params, objective: Objective
    ) -> None:
        self.simulator = simulator
        self._model = model
        self._params = params
        self._objective = objective
        self.lacks = optional.lacks(model)
        self._chances = compiler(model)(jax.vmap(self._chances_one, (None, 0, 0)))
        self._values = compiler(model)(jax.vmap(self._values_one, (None, 0, None)))

    def contact_chances(self, sims: Sim, actions: np.ndarray) -> Float[np.ndarray, "n rows"]:
        frames = self.simulator.observations(sims)
        return self._ask(partial(self._chances, self._params), frames, actions, size=32)

    def values(self, sims: Sim, plans: Float[np.ndarray, "plans h a"]) -> Float[np.ndarray, "n plans"]:
        """The planners' objective for each plan, from one frame of each scene."""
        frames = self.simulator.observations(sims)
        return self._ask(lambda batch: self._values(self._params, batch, plans), frames, size=1)

    def _ask(self, function: Callable[..., Array], *arguments: Any, size: int) -> np.ndarray:
        answers = in_chunks(function, *arguments, size=size)
        if not np.isfinite(answers).all():
            raise RunError("The model's prediction of a reward or a collision is NaN or infinite.")
        return answers

    def _filter(self, params: Params, frames: Array, actions: Array) -> tuple[Any, Any]:
        """A scene starts as an episode does, with no action before it."""
        return filter_beliefs(self._model, params, self._model.initial(params), actions.at[0].set(0), frames)

    def _chances_one(self, params: Params, frames: Array, actions: Array) -> Array:
        last, seen = self._filter(params, frames, actions[: len(frames)])
        plan = actions[len(frames) :]  # empty for a question on what was seen
        expected = follow_plan(self._model, params, last, plan, None)[1].cost if len(plan) else jnp.zeros(0)
        return jnp.concatenate([self._chances_seen(params, seen, actions[: len(frames)]), expected])

    def _chances_seen(self, params: Params, beliefs: Any, actions: Array) -> Array:
        """A model without a posterior only predicts, so it is asked for each row from the one before."""
        if "posterior" not in self.lacks:
            return predict_path(self._model, params, beliefs).cost
        if len(actions) == 1:
            return jnp.zeros(1)

        def chance(belief: Any, action: Array) -> Array:
            return follow_plan(self._model, params, belief, action[None], None)[1].cost[0]

        return jnp.pad(jax.vmap(chance)(jax.tree.map(lambda x: x[:-1], beliefs), actions[1:]), (1, 0))

    def _values_one(self, params: Params, frame: Array, plans: Array) -> Array:
        belief = self._filter(params, frame[None], plans[0, :1])[0]

        def value(plan: Array) -> Array:
            _, outcomes = follow_plan(self._model, params, belief, plan, None)
            return self._objective.value(params.scales, outcomes)

        return jax.vmap(value)(plans)

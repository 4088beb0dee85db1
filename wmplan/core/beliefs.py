"""Running a model over a sequence of observations or actions."""

from typing import Any

import jax
from jax import Array

from wmplan.core import hardware, optional
from wmplan.core.protocols import Dynamics, Outcome, Params


def aimed(model: Dynamics, params: Params, belief: Any, goal: Any) -> Any:
    """`goal` is an observation, or None."""
    aim = optional.aim(model)
    return aim(params, belief, goal) if aim and goal is not None else belief


def filter_beliefs(
    model: Dynamics, params: Params, belief: Any, actions: Array, obs: Array
) -> tuple[Any, Any]:
    """The last belief, and the beliefs after each observation, stacked. `actions[t]` led to `obs[t]`."""

    def step(belief: Any, row: tuple[Array, Array]) -> tuple[Any, Any]:
        belief = model.observe(params, belief, *row, None)
        return belief, belief

    return jax.lax.scan(step, belief, (actions, obs))


def imagine_path(model: Dynamics, params: Params, belief: Any, plan: Array, key: Array | None) -> Any:
    """The beliefs after each action of a plan, stacked."""
    if whole := optional.plan_dynamics(model):
        return whole.imagine_path(params, belief, plan, key)

    def step(belief: Any, row: tuple[Array, Array | None]) -> tuple[Any, Any]:
        belief = model.imagine(params, belief, *row)
        return belief, belief

    return jax.lax.scan(step, belief, _with_keys(plan, key))[1]


def predict_path(model: Dynamics, params: Params, beliefs: Any) -> Outcome:
    return jax.vmap(model.predict, (None, 0))(params, beliefs)


def follow_plan(
    model: Dynamics, params: Params, belief: Any, plan: Array, key: Array | None
) -> tuple[Any, Outcome]:
    """The last belief of a plan, and the outcome of each action.

    An accelerator is fastest predicting all steps in one batch, and a CPU step by step, from its cache.
    """
    if whole := optional.plan_dynamics(model):
        return whole.follow_plan(params, belief, plan, key)
    if hardware.on_accelerator() and len(plan):
        beliefs = imagine_path(model, params, belief, plan, key)
        return jax.tree.map(lambda x: x[-1], beliefs), predict_path(model, params, beliefs)

    def step(belief: Any, row: tuple[Array, Array | None]) -> tuple[Any, Outcome]:
        belief = model.imagine(params, belief, *row)
        return belief, model.predict(params, belief)

    return jax.lax.scan(step, belief, _with_keys(plan, key))


def _with_keys(plan: Array, key: Array | None) -> tuple[Array, Array | None]:
    return plan, None if key is None else jax.random.split(key, len(plan))

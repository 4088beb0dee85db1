"""The optional members of a model, a planner or envs. Each is looked up here and nowhere else."""

import dataclasses
from collections.abc import Callable, Set
from typing import Any

import numpy as np
from jax import Array

from wmplan.core.episode import Batch, Goal
from wmplan.core.protocols import FrozenEncoder, Guide, Outcome, Params, PlanDynamics


def needs_actor(planner_class: object) -> bool:
    """True if the planner calls `problem.propose`. The run then trains an actor and its critic."""
    return getattr(planner_class, "needs_actor", False)


def needs_gradient(planner_class: object) -> bool:
    """True if the planner differentiates `problem.score`, which rules out the oracle."""
    return getattr(planner_class, "needs_gradient", False)


def compute_in(model: object) -> Callable[[str], None] | None:
    """`compute_in(dtype)` sets the precision of hidden layers. Without it, `model.precision` is float32."""
    return getattr(model, "compute_in", None)


def surprise(model: object) -> Callable[[Params, Any, Array, Array], Array] | None:
    """`surprise(params, belief, action, obs)` is a scalar that says how unexpected `obs` is.

    Without it, the error of the decoded forecast is used.
    """
    return getattr(model, "surprise", None)


def critic_features(model: object) -> Callable[[Params, Any], Array] | None:
    """`critic_features(params, beliefs)` is what a critic with `actor.gradient=q` is trained on.

    Its gradient then reaches the model. Without it, the critic is trained on `features`, held fixed.
    """
    return getattr(model, "critic_features", None)


def afterstate(model: object) -> Callable[[Params, Any, Array], Array] | None:
    """`afterstate(params, belief, action)` gives the features of where the model expects the action to lead.

    With Box actions, a critic with `actor.gradient=q` reads them beside the belief's own, unless the model
    has `critic_features`.
    """
    return getattr(model, "afterstate", None)


def aim(model: object) -> Callable[[Params, Any, Array], Any] | None:
    """`aim(params, belief, goal)` is the belief with that observation as its goal.

    The rewards that are imagined from it then measure progress towards the goal.
    """
    return getattr(model, "aim", None)


def goal(envs: Any, slot: int) -> Goal | None:
    """Of the episode in a slot, in goal reaching."""
    return envs.goal(slot) if hasattr(envs, "goal") else None


def encode(model: object) -> Callable[[Params, np.ndarray], np.ndarray] | None:
    """`encode(params, obs)` takes an episode's rows [t o] to latents [t z], if the model lacks "obs".

    Its `decode` then gives a latent, and its forecasts are scored in that space.
    """
    return getattr(model, "encode", None) if "obs" in lacks(model) else None


def guide(model: object) -> Guide | None:
    """The policy and the value that a model brings along. `lacks` says if it has only one of them."""
    return getattr(model, "guide", None)


def loss_from(model: Any) -> Callable[[Params, Any, Batch, Array], tuple[dict[str, Array], Any]] | None:
    """`loss_from(params, start, batch, key)` is `loss_and_beliefs` for windows that follow `start`.

    If the model's `starts_from_beliefs` is true, `train.interleaved` keeps beliefs in replay and calls it.
    """
    return model.loss_from if getattr(model, "starts_from_beliefs", False) else None


def frozen_encoder(model: object) -> FrozenEncoder | None:
    """With one, `batch.obs` in the model's loss holds the encoder's codes."""
    return getattr(model, "frozen_encoder", None)


def plan_dynamics(model: Any) -> PlanDynamics | None:
    return model if getattr(model, "takes_whole_plans", False) else None


def sample_futures(model: object) -> Callable[..., tuple[np.ndarray, Outcome]] | None:
    """`sample_futures(starts, plans, draws, with_obs)` forecasts from rows of episodes, with no filtering.

    It gives observations [n draws h o] and outcomes [n draws h]. A deterministic model gives one draw.
    """
    return getattr(model, "sample_futures", None)


def objective_reward(model: object) -> Callable[..., np.ndarray] | None:
    """`objective_reward(obs, actions, next_obs)` is the reward that the model plans for, if not the env's."""
    return getattr(model, "objective_reward", None)


def weights_digest(model: object) -> str | None:
    """A short hash that identifies weights which are not in `params`."""
    return getattr(model, "weights_digest", None)


def is_trainable(model: object) -> bool:
    """False for a model whose weights are fixed: it has no untrained form, no checkpoints and no seeds."""
    return callable(getattr(model, "init", None))


def lacks(model: object) -> Set[str]:
    """Which it cannot give of: obs, reward, cost, continues, value, gradient, actor and posterior."""
    return getattr(model, "lacks", frozenset())


def runs_on_host(part: object) -> bool:
    """True for a model that calls back into Python, and for an agent that holds one, at any depth."""
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    held = (getattr(part, field.name, None) for field in fields)
    return getattr(part, "runs_on_host", False) or any(map(runs_on_host, held))

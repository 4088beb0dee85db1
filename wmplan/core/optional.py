"""The optional members of a model or planner. Each is looked up here and nowhere else."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jax import Array

from wmplan.core.episode import Batch
from wmplan.core.protocols import FrozenEncoder, Params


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


def loss_from(model: Any) -> Callable[[Params, Any, Batch, Array], tuple[dict[str, Array], Any]] | None:
    """`loss_from(params, start, batch, key)` is `loss_and_beliefs` for windows that follow `start`.

    If the model's `starts_from_beliefs` is true, `train.interleaved` keeps beliefs in replay and calls it.
    """
    return model.loss_from if getattr(model, "starts_from_beliefs", False) else None


def frozen_encoder(model: object) -> FrozenEncoder | None:
    """With one, `batch.obs` in the model's loss holds the encoder's codes."""
    return getattr(model, "frozen_encoder", None)


def lacks(model: object) -> frozenset[str]:
    """Those of "reward", "cost" and "continues" that a model which was trained elsewhere does not give."""
    return getattr(model, "lacks", frozenset())


def is_outside(part: object) -> bool:
    """True for a model that was trained elsewhere, and for an agent that holds one in a field, at any depth.

    Such a model has no `init` and no gradient, and takes a whole plan in `follow_plan` and `imagine_path`.
    """
    if getattr(part, "trained_elsewhere", False):
        return True
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    return any(is_outside(getattr(part, field.name, None)) for field in fields)

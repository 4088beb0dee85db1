"""What a plan is worth. Every planner, and the oracle, is given this one objective."""

import math
from typing import Literal

import jax.numpy as jnp
import msgspec
from jaxtyping import Array, Float

from wmplan.core.options import Count, NonNegative, Share
from wmplan.core.protocols import Outcome, Scales


def survival(outcomes: Outcome) -> Float[Array, " h"]:
    """The chance that each imagined step takes place. The step that ends an episode still does."""
    return jnp.cumprod(jnp.concatenate([jnp.ones(1), outcomes.continues[:-1]]))


def collision_chance(outcomes: Outcome) -> Float[Array, ""]:
    """The risks of the steps along one rollout are correlated, so this takes their maximum."""
    return (survival(outcomes) * outcomes.cost).max()


class Objective(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Values are in units of a typical step's reward, so one set of weights serves many tasks."""

    discount: Share = 0.97
    collision_weight: NonNegative = 20.0
    # The first collision ends a plan and costs `collision_weight` once, so a risk is never counted twice.
    collision_ends: bool = False
    margin: NonNegative = 0.0  # clearance under this, in the env's units, counts as part of a collision
    terminal_value: Share = 0.0  # weight of a learned value beyond the horizon; at 0 none is learned
    # Weight of the actor's critic beyond the horizon, for every planner. Unset, it is 1 for those that
    # use the actor, and the others have `terminal_value`.
    actor_value: Share | msgspec.UnsetType = msgspec.UNSET
    particles: Count = 1  # one follows the model's mean; more are drawn from it
    risk: Literal["mean", "cvar", "worst"] = "mean"
    cvar_share: Share = 0.25  # of the particles, worst first
    reward: str = ""  # module:function, for a model from elsewhere that predicts no reward
    # Paid on each step until the episode ends. Without it, small errors in the predicted reward can make
    # circling a goal look better than arriving.
    step_cost: NonNegative = 0.0
    # For an episode's summed cost. A multiplier on `collision_weight` then adapts to keep it.
    cost_budget: NonNegative | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if self.budget is not None and not self.collision_weight:
            raise ValueError("cost_budget adapts collision_weight, which must therefore be above 0")

    @property
    def budget(self) -> float | None:
        return None if self.cost_budget is msgspec.UNSET else self.cost_budget

    def weight(self, scales: Scales) -> Array | float:
        """Of a collision."""
        return self.collision_weight * (1 if scales.multiplier is None else scales.multiplier)

    def hazard(self, outcomes: Outcome) -> Array:
        """How much of a collision each step counts as."""
        hazard = outcomes.cost
        if self.margin:
            hazard += jnp.maximum(1 - outcomes.clearance / self.margin, 0) ** 2
        return hazard

    def gain(self, scales: Scales, outcomes: Outcome) -> Array:
        """Each step's reward minus its penalties, undiscounted."""
        penalty = outcomes.penalty + self.step_cost
        return outcomes.reward / scales.reward - self.weight(scales) * self.hazard(outcomes) - penalty

    def value(self, scales: Scales, outcomes: Outcome, beyond: Array | float = 0.0) -> Float[Array, ""]:
        """The value of one rollout. Every field of `outcomes` is [h]; `beyond` is the terminal value."""
        return self.discounted_gains(scales, outcomes, beyond).sum()

    def discounted_gains(
        self, scales: Scales, outcomes: Outcome, beyond: Array | float = 0.0
    ) -> Float[Array, " h"]:
        """What each step adds to the value."""
        if self.collision_ends:
            hazard = jnp.minimum(self.hazard(outcomes), 1)
            gains = (1 - hazard) * outcomes.reward / scales.reward - self.weight(scales) * hazard
            gains -= outcomes.penalty + self.step_cost
            outcomes = outcomes._replace(continues=outcomes.continues * (1 - hazard))
        else:
            gains = self.gain(scales, outcomes)
        gains = gains.at[-1].add(self.terminal_value * self.discount * outcomes.continues[-1] * beyond)
        return self.discount ** jnp.arange(len(gains)) * survival(outcomes) * gains

    def over_particles(self, gains: Float[Array, "n particles"]) -> Float[Array, " n"]:
        if self.risk == "mean":
            return gains.mean(-1)
        count = 1 if self.risk == "worst" else max(1, math.ceil(self.cvar_share * self.particles))
        tail = jnp.sort(gains, -1)[:, :count].mean(-1)
        return jnp.where(jnp.isnan(gains).any(-1), jnp.nan, tail)  # sorting would hide a NaN

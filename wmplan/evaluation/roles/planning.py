"""Action planner: the model's plans with and without feedback from the real task."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.agents.mpc import Carry, Mpc
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream
from wmplan.evaluation.roles.envs import RoleEnvs, difference, figures, headline
from wmplan.rollout.controller import Controller
from wmplan.rollout.script import play_scripts


@dataclass(frozen=True)
class Committed:
    """Plays each plan to its end before it makes the next. It goes on observing meanwhile."""

    mpc: Mpc
    sees_state: bool = False

    def initial(self, params: Params) -> tuple[Carry, Array, Array]:
        carry = self.mpc.initial(params)
        obs = jax.eval_shape(self.mpc.model.decode, params, carry.belief)
        plan = jax.eval_shape(self.mpc.act, params, carry, obs, jax.random.key(0))[1]
        return carry, jnp.zeros(plan.shape), jnp.zeros((), jnp.int32)

    def act(self, params: Params, state: Any, obs: Array, key: Array) -> tuple[Any, Array]:
        carry, plan, place = state

        def follow() -> tuple[Any, Array]:
            return self.mpc.model.observe(params, carry.belief, carry.action, obs, None), plan

        def replan() -> tuple[Any, Array]:
            planned, plan = self.mpc.act(params, carry, obs, key)
            return planned.belief, plan

        belief, plan = jax.lax.cond(place == 0, replan, follow)
        return (carry._replace(belief=belief, action=plan[place]), plan, (place + 1) % len(plan)), plan[
            place
        ][None]


def action_planner(field: RoleEnvs, episodes: int) -> dict[str, Any]:
    seeds = field.seeds(Stream.TEST, episodes)
    scripts = sorted((e.index, e.actions[1:]) for e in field.play(field.planner, seeds, dreamt=True))
    replayed = play_scripts(field.envs, [(seeds[index], actions) for index, actions in scripts], field.repeat)
    blind = (
        Episode.from_steps(index, seeds[index], steps, list(actions[: len(steps) - 1]), 0)
        for (index, actions), steps in zip(scripts, replayed, strict=True)
    )
    rows = {
        "open_loop": field.record(blind).rows,
        "closed_loop": field.record(field.play(field.planner, seeds)).rows,
        "whole_plans": field.record(
            field.play(Controller(Committed(cast(Mpc, field.planner.agent))), seeds)
        ).rows,
    }
    return {
        "figure": headline(rows["closed_loop"]),
        **{name: figures(played) for name, played in rows.items()},
        "open_less_closed": difference(rows["open_loop"], rows["closed_loop"]),
    }

"""Action planner: the model's plans with and without feedback from the real env."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.agents.mpc import Carry, Mpc
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream
from wmplan.evaluation.roles.envs import RoleEnvs, difference, headline, policy_figures
from wmplan.evaluation.roles.results import ActionPlanner
from wmplan.evaluation.utility.scores import EpisodeRow
from wmplan.rollout.controller import Controller
from wmplan.rollout.script import play_scripts

_State = tuple[Carry, Array, Array]  # the MPC's carry, the plan, and the index of its next action


@dataclass(frozen=True)
class WholePlans:
    """Executes each plan to its end before it replans. Its belief is still updated at every step."""

    mpc: Mpc
    sees_state: bool = False

    def initial(self, params: Params) -> _State:
        carry = self.mpc.initial(params)
        obs = jax.eval_shape(self.mpc.model.decode, params, carry.belief)
        plan = jax.eval_shape(self.mpc.act, params, carry, obs, jax.random.key(0))[1]
        return carry, jnp.zeros(plan.shape), jnp.zeros((), jnp.int32)

    def act(self, params: Params, state: _State, obs: Array, key: Array) -> tuple[_State, Array]:
        carry, plan, index = state

        def follow() -> tuple[Any, Array]:
            return self.mpc.model.observe(params, carry.belief, carry.action, obs, None), plan

        def replan() -> tuple[Any, Array]:
            planned, plan = self.mpc.act(params, carry, obs, key)
            return planned.belief, plan

        belief, plan = jax.lax.cond(index == 0, replan, follow)
        action = plan[index]
        return (carry._replace(belief=belief, action=action), plan, (index + 1) % len(plan)), action[None]


def _open_loop(envs: RoleEnvs, episodes: int) -> list[EpisodeRow]:
    """Plans whole episodes in the imagined env, and replays their actions in the real one."""
    seeds = envs.seeds(Stream.TEST, episodes)
    scripts = sorted((e.index, e.actions[1:]) for e in envs.play(envs.planner, seeds, imagined=True))
    replayed = play_scripts(envs.real, [(seeds[index], actions) for index, actions in scripts], envs.repeat)
    return envs.record(
        Episode.from_steps(index, seeds[index], steps, list(actions[: len(steps) - 1]), 0)
        for (index, actions), steps in zip(scripts, replayed, strict=True)
    ).rows


def action_planner(envs: RoleEnvs, episodes: int) -> ActionPlanner:
    open_loop, closed_loop = _open_loop(envs, episodes), envs.test(envs.planner, episodes)
    whole_plans = envs.test(Controller(WholePlans(cast(Mpc, envs.planner.agent))), episodes)
    return {
        "figure": headline(closed_loop),
        "open_loop": policy_figures(open_loop),
        "closed_loop": policy_figures(closed_loop),
        "whole_plans": policy_figures(whole_plans),
        "open_less_closed": difference(open_loop, closed_loop),
    }

"""Plays episodes of a traceable env in one compiled program, planning included."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core import seeds
from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import Agent, Env, Params
from wmplan.core.repeat import repeat_step, select
from wmplan.rollout.checks import check_action, check_step

_EPISODES_AT_ONCE = 2048  # bounds the memory that planning takes


class DeviceDriver:
    def __init__(self, env: Env, agent: Agent, repeat: int = 1) -> None:
        self._env, self._agent, self._repeat = env, agent, repeat
        self.program = jax.jit(self._episodes)

    def play(self, params: Params, episode_seeds: Iterable[int]) -> Iterator[Episode]:
        all_seeds = list(episode_seeds)
        results = jax.device_get(self.program(params, np.array(all_seeds, np.uint32)))
        for index, seed in enumerate(all_seeds):
            rows, plans, taken = jax.tree.map(lambda x, index=index: x[index], results)
            length = np.count_nonzero(taken)
            rows = Step(*(column[: length + 1] for column in rows))
            for row in np.flatnonzero(~np.isfinite(rows.obs.sum(-1) + rows.reward)):
                check_step(self._env.spec, Step(*(column[row] for column in rows)), seed, int(row))
            for row in np.flatnonzero(~np.isfinite(plans[: length + 1]).all((1, 2))):
                check_action(plans[row], seed, int(row))
            actions = np.concatenate([np.zeros_like(plans[:1, 0]), plans[:length, 0]])
            yield Episode(index, seed, rows, actions, int(taken.sum()), plans[:length])

    def _episodes(self, params: Params, episode_seeds: Array) -> tuple[Step, Array, Array]:
        batch_size = min(len(episode_seeds), _EPISODES_AT_ONCE)
        return jax.lax.map(lambda seed: self._episode(params, seed), episode_seeds, batch_size=batch_size)

    def _episode(self, params: Params, seed: Array) -> tuple[Step, Array, Array]:
        """Rows, plans and env steps for each decision, padded to the time limit with zero env steps."""
        env, agent = self._env, self._agent

        def advance(now: tuple[Any, Step, Any], row: Array) -> tuple[Any, Any]:
            state, step, carry = now
            seen = state if agent.sees_state else step.obs
            carry, plan = agent.act(params, carry, seen, seeds.agent_key(seed, row))
            stopped = step.done | ~jnp.isfinite(plan).all()
            state, arrived, taken = repeat_step(env, state, jnp.nan_to_num(plan[0]), self._repeat)
            frozen = now[0], step._replace(truncated=jnp.array(True)), now[2]
            record = arrived, jnp.where(step.done, 0, plan), jnp.where(stopped, 0, taken)
            return select(stopped, frozen, (state, arrived, carry)), record

        state, first = env.reset(seeds.env_key(seed))
        decisions = jnp.arange(-(-env.spec.max_steps // self._repeat))
        records: Any = jax.lax.scan(advance, (state, first, agent.initial(params)), decisions)[1]
        steps, plans, taken = records
        return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, steps), plans, taken

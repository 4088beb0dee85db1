"""Plays episodes of a traceable env in one compiled program, planning included."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core import hardware, seeds
from wmplan.core.episode import Episode, Step, in_range
from wmplan.core.protocols import Agent, Env, Params
from wmplan.core.repeat import repeat_step, select
from wmplan.rollout.checks import check_action, check_step

MOST_AT_ONCE = 2048
_FEWEST_ON_ACCELERATOR = 256  # idle slots are cheaper than compiling for another batch size
_NO_BUDGET = 2**31 - 1


class _Slot(NamedTuple):
    state: Any
    step: Step
    carry: Any
    length: Array  # agent steps so far
    env_steps: Array
    failed: Array  # the last plan was NaN


class _Record(NamedTuple):
    """Padded to the time limit. What lies past an episode's length means nothing."""

    rows: Step  # [n 2+t ...]
    plans: Any  # [n 1+t h a]
    length: Any  # [n]
    env_steps: Any  # [n]
    failed: Any  # [n]


class DeviceDriver:
    """Episodes run side by side, and reach the host only when all of them have ended."""

    def __init__(self, env: Env, agent: Agent, repeat: int = 1, at_once: int = MOST_AT_ONCE) -> None:
        self._env, self._agent, self._repeat, self._at_once = env, agent, repeat, at_once
        self._advance = jax.jit(jax.vmap(self._advance_slot, (None, 0, 0, 0)))
        self.program = jax.jit(self._episodes)

    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = math.inf, budget: float = math.inf
    ) -> Iterator[Episode]:
        """No episode starts after `quota` env steps. At exactly `budget` env steps, all are cut short."""
        pending, first_index, used = iter(episode_seeds), 0, 0
        while used < min(quota, budget) and (group := list(islice(pending, self._at_once))):
            fewest = _FEWEST_ON_ACCELERATOR if hardware.on_accelerator() else 1
            slots = min(max(2 ** math.ceil(math.log2(len(group))), fewest), self._at_once)
            padded = np.resize(np.array(group, np.uint32), slots)
            allowed = int(min(budget - used, _NO_BUDGET))
            record = jax.device_get(self.program(*jax.device_put((params, padded, len(group), allowed))))
            for slot, seed in enumerate(group):
                if episode := self._unpack(record, slot, first_index + slot, seed):
                    yield episode
            first_index, used = first_index + len(group), used + int(record.env_steps.sum())

    def _unpack(self, record: _Record, slot: int, index: int, seed: int) -> Episode | None:
        length = int(record.length[slot])
        rows = Step(*(column[slot, : length + 1].copy() for column in record.rows))
        for row in np.flatnonzero(~(in_range(rows.obs).all(-1) & in_range(rows.reward))):
            check_step(self._env.spec, Step(*(column[row] for column in rows)), seed, int(row))
        if record.failed[slot]:
            check_action(np.array(np.nan), seed, length)
        if not length:  # the budget ran out before its first step
            return None
        plans = record.plans[slot, :length].copy()
        actions = np.concatenate([np.zeros_like(plans[:1, 0]), plans[:, 0]])
        return Episode(index, seed, rows, actions, int(record.env_steps[slot]), plans)

    def _episodes(
        self, params: Params, episode_seeds: Array, count: Any = _NO_BUDGET, budget: Any = _NO_BUDGET
    ) -> _Record:
        """Plays the first `count` of the seeds."""
        index, decisions = jnp.arange(len(episode_seeds)), -(-self._env.spec.max_steps // self._repeat)

        def live(slots: _Slot) -> Array:
            return (index < count) & ~slots.step.done & ~slots.failed & (slots.length < decisions)

        def unfinished(now: tuple[_Slot, Step, Array]) -> Array:
            return live(now[0]).any() & (now[0].env_steps.sum() < budget)

        def advance(now: tuple[_Slot, Step, Array]) -> tuple[_Slot, Step, Array]:
            before, rows, plans = now
            wanted = self._repeat * live(before)
            left = budget - before.env_steps.sum() - (wanted.cumsum() - wanted)  # earlier slots go first
            slots, plan = self._advance(params, before, episode_seeds, jnp.clip(left, 0, wanted))
            rows = jax.tree.map(lambda x, new: x.at[index, before.length + 1].set(new), rows, slots.step)
            return slots, rows, plans.at[index, before.length].set(plan)

        slots = jax.vmap(self._start, (None, 0))(params, episode_seeds)
        plan = self._advance.eval_shape(params, slots, episode_seeds, index)[1]
        rows = jax.tree.map(lambda x: jnp.repeat(x[:, None], decisions + 2, 1), slots.step)
        plans = jnp.zeros((len(index), decisions + 1, *plan.shape[1:]))
        slots, rows, plans = jax.lax.while_loop(unfinished, advance, (slots, rows, plans))
        return _Record(rows, plans, slots.length, slots.env_steps, slots.failed)

    def _start(self, params: Params, seed: Array) -> _Slot:
        zero = jnp.zeros((), jnp.int32)
        state, step = self._env.reset(seeds.env_key(seed))
        return _Slot(state, step, self._agent.initial(params), zero, zero, jnp.array(False))

    def _advance_slot(self, params: Params, slot: _Slot, seed: Array, allowed: Array) -> tuple[_Slot, Array]:
        """One agent step of at most `allowed` env steps."""
        obs = slot.state if self._agent.sees_state else slot.step.obs
        carry, plan = self._agent.act(params, slot.carry, obs, seeds.agent_key(seed, slot.length))
        failed = (allowed > 0) & ~jnp.isfinite(plan).all()
        state, step, taken = repeat_step(
            self._env, slot.state, jnp.nan_to_num(plan[0]), self._repeat, allowed
        )
        moved = _Slot(state, step, carry, slot.length + 1, slot.env_steps + taken, failed)
        return select((allowed > 0) & ~failed, moved, slot._replace(failed=slot.failed | failed)), plan

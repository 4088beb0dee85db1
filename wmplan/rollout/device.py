"""Plays episodes of a traceable env in one compiled program, planning included."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core import hardware, seeds
from wmplan.core.episode import Episode, Step, in_range
from wmplan.core.protocols import Agent, Env, Params, Scales
from wmplan.core.repeat import repeat_step, select
from wmplan.rollout.checks import check_action, check_step

MOST_AT_ONCE = 2048
_FEWEST_ON_ACCELERATOR = 256  # idle slots are cheaper than compiling for another batch size
_NO_BUDGET = 2**31 - 1


class Starts(NamedTuple):
    """The episodes of one call, a slot for each."""

    seeds: Any  # [n]
    decisions: Any  # [n] the most agent steps; 0 leaves the slot idle
    budget: Any = _NO_BUDGET  # env steps, for all slots together
    scales: Scales | None = None  # [n] in the place of the parameters' own


class _Slot(NamedTuple):
    state: Any
    step: Step
    carry: Any
    length: Array  # agent steps so far
    env_steps: Array
    failed: Array  # the last plan was NaN


class Record(NamedTuple):
    """Padded to the time limit. What lies past an episode's length means nothing."""

    rows: Step  # [n 2+t ...]
    plans: Any  # [n 1+t h a]
    length: Any  # [n]
    env_steps: Any  # [n]
    failed: Any  # [n]


class DeviceDriver:
    """Episodes run side by side, and reach the host only when all of them have ended."""

    def __init__(self, env: Env, agent: Agent, repeat: int = 1, at_once: int = MOST_AT_ONCE) -> None:
        self.env = env
        self.repeat = repeat
        self.at_once = at_once
        self.decisions = math.ceil(env.spec.max_steps / repeat)  # in a whole episode
        self._agent = agent
        self._always_full = False
        self._advance = jax.jit(jax.vmap(self._advance_slot, (None, 0, 0, 0, 0)))
        self.program = jax.jit(self.episodes)
        self.branch = jax.jit(self._branch)

    def with_slots(self, slots: int) -> "DeviceDriver":
        """Plays this many episodes at a time, in programs of one size."""
        narrow = copy.copy(self)
        narrow.at_once = min(slots, self.at_once)
        narrow._always_full = True
        return narrow

    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = math.inf, budget: float = math.inf
    ) -> Iterator[Episode]:
        """No episode starts after `quota` env steps. At exactly `budget` env steps, all are cut short."""
        pending = iter(episode_seeds)
        first_index = 0
        used = 0
        while used < min(quota, budget) and (group := list(islice(pending, self.at_once))):
            record, _ = self.run(params, self.starts(group, budget=budget - used))
            yield from self.unpack(record, group, first_index)
            first_index += len(group)
            used += int(record.env_steps.sum())

    def run(self, params: Params, starts: Starts) -> tuple[Record, Any]:
        """The record on the host, and the env's last state in each slot on the device."""
        record, states = self.program(*jax.device_put((params, starts)))
        return jax.device_get(record), states

    def starts(
        self, episode_seeds: Sequence[int], decisions: Sequence[int] | None = None, budget: float = math.inf
    ) -> Starts:
        """Padded with idle slots, so that few sizes are compiled."""
        count = len(episode_seeds)
        idle = 0, self._slots_for(count) - count
        return Starts(
            seeds=np.pad(np.array(episode_seeds, np.uint32), idle, "edge"),
            decisions=np.pad(np.array(decisions or [self.decisions] * count, np.int32), idle),
            budget=np.int32(min(budget, _NO_BUDGET)),
        )

    def _slots_for(self, count: int) -> int:
        if self._always_full:
            return self.at_once
        if hardware.on_accelerator():
            slots = max(2 ** math.ceil(math.log2(count)), _FEWEST_ON_ACCELERATOR)
        else:  # an idle slot takes as long as a busy one, so at most a fifth are idle
            unit = 2 ** max(count.bit_length() - 3, 0)
            slots = math.ceil(count / unit) * unit
        return min(slots, self.at_once)

    def unpack(self, record: Record, episode_seeds: Sequence[int], first_index: int = 0) -> Iterator[Episode]:
        """Checks every step and plan of a record on the host."""
        for slot, seed in enumerate(episode_seeds):
            length = int(record.length[slot])
            rows = Step(*(column[slot, : length + 1].copy() for column in record.rows))
            for row in np.flatnonzero(~(in_range(rows.obs).all(-1) & in_range(rows.reward))):
                check_step(self.env.spec, Step(*(column[row] for column in rows)), seed, int(row))
            if record.failed[slot]:
                check_action(np.array(np.nan), seed, length)
            if length:  # or else the budget ran out before its first step
                plans = record.plans[slot, :length].copy()
                actions = np.concatenate([np.zeros_like(plans[:1, 0]), plans[:, 0]])
                yield Episode(first_index + slot, seed, rows, actions, int(record.env_steps[slot]), plans)

    def episodes(self, params: Params, starts: Starts) -> tuple[Record, Any]:
        """Traceable. Also returns the env's last state in each slot."""
        index = jnp.arange(len(starts.seeds))

        def live(slots: _Slot) -> Array:
            return ~slots.step.done & ~slots.failed & (slots.length < starts.decisions)

        def unfinished(now: tuple[_Slot, Step, Array]) -> Array:
            return live(now[0]).any() & (now[0].env_steps.sum() < starts.budget)

        def advance(now: tuple[_Slot, Step, Array]) -> tuple[_Slot, Step, Array]:
            before, rows, plans = now
            wanted = self.repeat * live(before)
            earlier = wanted.cumsum() - wanted  # earlier slots go first
            allowed = jnp.clip(starts.budget - before.env_steps.sum() - earlier, 0, wanted)
            slots, plan = self._advance(params, starts.scales, before, starts.seeds, allowed)
            rows = jax.tree.map(lambda x, new: x.at[index, before.length + 1].set(new), rows, slots.step)
            return slots, rows, plans.at[index, before.length].set(plan)

        slots = jax.vmap(self._start, (None, 0))(params, starts.seeds)
        plan = self._advance.eval_shape(params, starts.scales, slots, starts.seeds, index)[1]
        rows = jax.tree.map(lambda x: jnp.repeat(x[:, None], self.decisions + 2, 1), slots.step)
        plans = jnp.zeros((len(index), self.decisions + 1, *plan.shape[1:]))
        slots, rows, plans = jax.lax.while_loop(unfinished, advance, (slots, rows, plans))
        return Record(rows, plans, slots.length, slots.env_steps, slots.failed), slots.state

    def _branch(self, state: Any, plans: Float[Array, "c h a"]) -> tuple[Step, Array]:
        """Follows each plan from one state of the env. Returns the steps [c h], and the env steps of each."""

        def step(state: Any, action: Array) -> tuple[Any, tuple[Step, Array]]:
            state, step, taken = repeat_step(self.env, state, action, self.repeat)
            return state, (step, taken)

        return jax.vmap(partial(jax.lax.scan, step, state))(plans)[1]

    def _start(self, params: Params, seed: Array) -> _Slot:
        zero = jnp.zeros((), jnp.int32)
        state, step = self.env.reset(seeds.env_key(seed))
        return _Slot(state, step, self._agent.initial(params), zero, zero, jnp.array(False))

    def _advance_slot(
        self, params: Params, scales: Scales | None, slot: _Slot, seed: Array, allowed: Array
    ) -> tuple[_Slot, Array]:
        """One agent step of at most `allowed` env steps."""
        if scales:
            params = params._replace(scales=scales)
        obs = slot.state if self._agent.sees_state else slot.step.obs
        carry, plan = self._agent.act(params, slot.carry, obs, seeds.agent_key(seed, slot.length))
        failed = (allowed > 0) & ~jnp.isfinite(plan).all()
        state, step, taken = repeat_step(self.env, slot.state, jnp.nan_to_num(plan[0]), self.repeat, allowed)
        moved = _Slot(state, step, carry, slot.length + 1, slot.env_steps + taken, failed)
        return select((allowed > 0) & ~failed, moved, slot._replace(failed=slot.failed | failed)), plan

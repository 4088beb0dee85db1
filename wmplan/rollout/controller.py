"""An agent's decision, compiled, and run for all active episodes."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from wmplan.core import hardware, host_calls, optional, seeds
from wmplan.core.history import idle_unless
from wmplan.core.protocols import Agent, Params
from wmplan.core.repeat import select


class AgentInput(NamedTuple):
    obs: Any
    seed: Any  # of the episode
    row: Any  # 0 starts the agent afresh
    goal: Any = None  # an observation to reach


DecideBatch = Callable[[dict[int, AgentInput]], dict[int, np.ndarray]]  # by slot, inputs to plans


class Controller:
    """On an accelerator all episodes share one batched call.

    On a CPU, XLA keeps products of this size on one core, so each episode's decision (a batch of
    candidates) goes to a thread instead. That is about twice as fast on two cores, idle slots cost
    nothing, and results are the same to the bit for any number of slots.

    A model that runs on the host always gets one call for all episodes, and from one thread.
    """

    def __init__(self, agent: Agent, batched: bool | None = None) -> None:
        self.agent = agent
        self.on_host = optional.runs_on_host(agent)
        self._batched = self.on_host or (hardware.on_accelerator() if batched is None else batched)
        compiled = host_calls.compiler(agent)
        self.initial = jax.jit(agent.initial)
        self.one = compiled(self._decide)
        self.many = compiled(jax.vmap(self._decide, (None, 0, 0, 0)))

    def _decide(
        self, params: Params, carry: Any, agent_input: AgentInput, active: Any = None
    ) -> tuple[Any, Array]:
        carry = select(agent_input.row == 0, self.agent.initial(params), carry)
        if agent_input.goal is not None and (aim := optional.aim(self.agent)):
            carry = aim(params, carry, agent_input.goal)
        if active is not None:
            carry = idle_unless(active, carry)
        key = seeds.agent_key(agent_input.seed, agent_input.row)
        return self.agent.act(params, carry, agent_input.obs, key)

    @contextmanager
    def batch(self, params: Params, size: int) -> Iterator[DecideBatch]:
        """A function that decides for some of `size` slots and keeps each one's carry."""
        params = jax.device_put(params)
        if self._batched:
            yield self._in_one_call(params, size)
        else:
            with ThreadPoolExecutor(min(size, os.cpu_count() or 1)) as pool:
                yield self._in_threads(params, size, pool)

    def _in_one_call(self, params: Params, size: int) -> DecideBatch:
        carries = jax.vmap(self.initial, None, axis_size=size)(params)

        def decide(inputs: dict[int, AgentInput]) -> dict[int, np.ndarray]:
            nonlocal carries
            filler = next(iter(inputs.values()))
            stacked = jax.tree.map(lambda *x: np.stack(x), *(inputs.get(i, filler) for i in range(size)))
            active = np.array([slot in inputs for slot in range(size)]) if self.on_host else None
            carries, plans = self.many(params, carries, jax.device_put(stacked), active)
            plans = jax.device_get(plans)
            return {slot: plans[slot] for slot in inputs}

        return decide

    def _in_threads(self, params: Params, size: int, pool: ThreadPoolExecutor) -> DecideBatch:
        carries = [self.initial(params)] * size

        def decide_one(slot: int, agent_input: AgentInput) -> np.ndarray:
            carries[slot], plan = self.one(params, carries[slot], agent_input)
            return np.asarray(plan)

        def decide(inputs: dict[int, AgentInput]) -> dict[int, np.ndarray]:
            plans = (pool.map if len(inputs) > 1 else map)(decide_one, inputs, inputs.values())
            return dict(zip(inputs, plans, strict=True))

        return decide

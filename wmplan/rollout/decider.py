"""An agent's decision, compiled, and spread over the episodes in play."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from wmplan.core import hardware, seeds
from wmplan.core.protocols import Agent, Params
from wmplan.core.repeat import select


class Situation(NamedTuple):
    obs: Any
    seed: Any  # of the episode
    row: Any  # 0 starts the agent afresh


DecideLanes = Callable[[dict[int, Situation]], dict[int, np.ndarray]]  # by lane, situations to plans


class Decider:
    """On an accelerator all episodes share one batched call.

    On a CPU, XLA keeps products of this size on one core, so each episode's decision (a batch of
    candidates) goes to a thread instead. That is about twice as fast on two cores, idle lanes cost
    nothing, and results are the same to the bit for any number of lanes.
    """

    def __init__(self, agent: Agent, batched: bool | None = None) -> None:
        self.agent = agent
        self._batched = hardware.on_accelerator() if batched is None else batched
        self.initial = jax.jit(agent.initial)
        self.one = jax.jit(self._decide)
        self._many = jax.jit(jax.vmap(self._decide, (None, 0, 0)))

    def _decide(self, params: Params, carry: Any, situation: Situation) -> tuple[Any, Array]:
        carry = select(situation.row == 0, self.agent.initial(params), carry)
        return self.agent.act(params, carry, situation.obs, seeds.agent_key(situation.seed, situation.row))

    @contextmanager
    def lanes(self, params: Params, size: int) -> Iterator[DecideLanes]:
        """A function that decides for some of `size` lanes and keeps each one's carry."""
        params = jax.device_put(params)
        if self._batched:
            yield self._in_one_call(params, size)
        else:
            with ThreadPoolExecutor(min(size, os.cpu_count() or 1)) as pool:
                yield self._in_threads(params, size, pool)

    def _in_one_call(self, params: Params, size: int) -> DecideLanes:
        carries = jax.vmap(self.initial, None, axis_size=size)(params)

        def decide(situations: dict[int, Situation]) -> dict[int, np.ndarray]:
            nonlocal carries
            filler = next(iter(situations.values()))
            stacked = jax.tree.map(lambda *x: np.stack(x), *(situations.get(i, filler) for i in range(size)))
            carries, plans = self._many(params, carries, jax.device_put(stacked))
            on_host = jax.device_get(plans)
            return {lane: on_host[lane] for lane in situations}

        return decide

    def _in_threads(self, params: Params, size: int, pool: ThreadPoolExecutor) -> DecideLanes:
        carries = [self.initial(params)] * size

        def decide_lane(lane: int, situation: Situation) -> np.ndarray:
            carries[lane], plan = self.one(params, carries[lane], situation)
            return np.asarray(plan)

        def decide(situations: dict[int, Situation]) -> dict[int, np.ndarray]:
            plans = (pool.map if len(situations) > 1 else map)(decide_lane, situations, situations.values())
            return dict(zip(situations, plans, strict=True))

        return decide

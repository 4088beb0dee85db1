"""Several seeds' updates, or their compiled rounds, as one program, spread over the devices.

Each seed is an ordinary run in a thread of its own. Its call of a program waits until every seed
that is still running has made one, and they are then answered together. Seeds share no data, so
a seed's result does not depend on which of the others' calls it was paired with.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Arguments = tuple[Any, ...]
Program = Callable[..., Any]
Share = Callable[[Program], Program]  # from a program for one seed to that seed's part in one for all


class SeedBatch:
    """`program` for `size` seeds under `vmap`, sharded over as many devices as divide them evenly."""

    def __init__(self, program: Program, size: int) -> None:
        devices = jax.local_devices()
        count = max(n for n in range(1, len(devices) + 1) if size % n == 0)
        mesh, by_seed = Mesh(np.array(devices[:count]), ("seeds",)), PartitionSpec("seeds")
        self.sharding, self._home = NamedSharding(mesh, by_seed), devices[0]
        self.program = jax.jit(
            jax.shard_map(jax.vmap(program), mesh=mesh, in_specs=by_seed, out_specs=by_seed, check_vma=False)
        )
        self._stack = jax.jit(lambda calls: jax.tree.map(lambda *x: jnp.stack(x), *calls))
        self._unstack = jax.jit(lambda tree: [jax.tree.map(lambda x, i=i: x[i], tree) for i in range(size)])

    def spread(self, calls: Sequence[Arguments]) -> Arguments:
        return jax.device_put(self._stack(jax.device_put(list(calls), self._home)), self.sharding)

    def __call__(self, calls: Sequence[Arguments]) -> list[Any]:
        return self._unstack(jax.device_put(self.program(*self.spread(calls)), self._home))


class _Call(NamedTuple):
    program: Program
    arguments: Arguments
    answer: Future[Any]


class Barrier:
    """Gathers one call from each seed's thread."""

    def __init__(self, size: int, batch: Callable[[Program, int], Program] = SeedBatch) -> None:
        self._size = size
        self._batch = batch
        self._running = set(range(size))
        self._batches: dict[Program, Program] = {}  # in the order of their first calls
        self._waiting: dict[int, _Call] = {}
        self._lock = threading.Lock()

    @contextmanager
    def join(self, index: int) -> Iterator[Share]:
        """Every index must join once, or the others wait for ever."""
        try:
            yield lambda program: partial(self._call, index, program)
        finally:
            with self._lock:
                self._running.remove(index)
                self._answer_if_all_wait()

    def _call(self, index: int, program: Program, *arguments: Any) -> Any:
        answer: Future[Any] = Future()
        with self._lock:
            if program not in self._batches:
                self._batches[program] = self._batch(program, self._size)
            self._waiting[index] = _Call(program, arguments, answer)
            self._answer_if_all_wait()
        return answer.result()

    def _answer_if_all_wait(self) -> None:
        if not self._waiting or not self._running <= self._waiting.keys():
            return
        # The earlier program goes first, so that seeds which are behind catch up.
        wanted = {call.program for call in self._waiting.values()}
        program = next(own for own in self._batches if own in wanted)
        calls = {index: call for index, call in self._waiting.items() if call.program is program}
        self._waiting = {index: call for index, call in self._waiting.items() if index not in calls}
        filler = next(iter(calls.values()))  # for the other seeds: the program keeps its size
        try:
            results = self._batches[program]([calls.get(i, filler).arguments for i in range(self._size)])
        except Exception as error:
            for call in calls.values():
                call.answer.set_exception(error)
        else:
            for index, call in calls.items():
                call.answer.set_result(results[index])

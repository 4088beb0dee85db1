"""Several seeds' updates as one program, spread over the devices.

Each seed is an ordinary run in a thread of its own. Its call for updates waits until every seed
that is still running has made one, and they are then answered together. Seeds share no data, so
a seed's result does not depend on which of the others' calls it was paired with.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Arguments = tuple[Any, ...]


class SeedBatch:
    """`update` for `size` seeds under `vmap`, sharded over as many devices as divide them evenly."""

    def __init__(self, update: Callable[..., Any], size: int) -> None:
        devices = jax.local_devices()
        count = max(n for n in range(1, len(devices) + 1) if size % n == 0)
        mesh, by_seed = Mesh(np.array(devices[:count]), ("seeds",)), PartitionSpec("seeds")
        self.sharding, self._home = NamedSharding(mesh, by_seed), devices[0]
        self.program = jax.jit(
            jax.shard_map(jax.vmap(update), mesh=mesh, in_specs=by_seed, out_specs=by_seed, check_vma=False)
        )
        self._stack = jax.jit(lambda calls: jax.tree.map(lambda *x: jnp.stack(x), *calls))
        self._unstack = jax.jit(lambda tree: [jax.tree.map(lambda x, i=i: x[i], tree) for i in range(size)])

    def spread(self, calls: Sequence[Arguments]) -> Arguments:
        return jax.device_put(self._stack(jax.device_put(list(calls), self._home)), self.sharding)

    def __call__(self, calls: Sequence[Arguments]) -> list[Any]:
        return self._unstack(jax.device_put(self.program(*self.spread(calls)), self._home))


class UpdateBarrier:
    """Gathers one call from each seed's thread."""

    def __init__(self, batch: Callable[[Sequence[Arguments]], list[Any]], size: int) -> None:
        self._batch, self._size, self._running = batch, size, set(range(size))
        self._waiting: dict[int, tuple[Arguments, Future[Any]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def join(self, index: int) -> Iterator[Callable[..., Any]]:
        """Yields this seed's `update`. Every index must join once, or the others wait for ever."""
        try:
            yield partial(self._call, index)
        finally:
            with self._lock:
                self._running.remove(index)
                self._answer_if_all_wait()

    def _call(self, index: int, *arguments: Any) -> Any:
        answer: Future[Any] = Future()
        with self._lock:
            self._waiting[index] = arguments, answer
            self._answer_if_all_wait()
        return answer.result()

    def _answer_if_all_wait(self) -> None:
        if not self._waiting or not self._running <= self._waiting.keys():
            return
        waiting, self._waiting = self._waiting, {}
        filler = next(iter(waiting.values()))  # for seeds that have ended: the program keeps its size
        try:
            results = self._batch([waiting.get(index, filler)[0] for index in range(self._size)])
        except Exception as error:
            for _, answer in waiting.values():
                answer.set_exception(error)
        else:
            for index, (_, answer) in waiting.items():
                answer.set_result(results[index])

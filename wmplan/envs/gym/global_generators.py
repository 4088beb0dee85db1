"""Gives each copy of an env its own `np.random` and `random`, so that a seed fixes their draws."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_LOCK = threading.RLock()  # the seeds of a sweep step their envs from several threads


class GlobalGenerators:
    """The state of both generators in one episode."""

    def __init__(self, seed: int) -> None:
        # Hashed, so that neither repeats the numbers that the env's `np_random` gives for this seed.
        numpy_seed, python_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        self._numpy = np.random.MT19937(numpy_seed)
        self._python = random.Random(python_seed).getstate()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards the caller's own generators go on from where they were."""
        with _LOCK:
            callers_numpy = get_bit_generator()
            callers_python = random.getstate()
            set_bit_generator(self._numpy)
            random.setstate(self._python)
            try:
                yield
            finally:
                self._python = random.getstate()
                set_bit_generator(callers_numpy)
                random.setstate(callers_python)

"""Gives an env new noise in the middle of an episode, with its state left as it is.

A child process loads this file alone, so it may not import wmplan, and has to work from Python 3.8.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

_DEPTH = 3  # an env, a simulator that it holds, and a part of that


def redraw_noise(env: Any, seed: int) -> None:
    """Reseeds, in place, every generator that the env or one of its wrappers holds."""
    layers = [env]
    while "env" in vars(layers[-1]):
        layers.append(layers[-1].env)
    for index, generator in enumerate(_generators(layers)):
        own = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.seed(own)


def _generators(holders: list[Any]) -> list[Any]:
    found = {}
    for _ in range(_DEPTH):
        parts = [part for holder in holders for part in getattr(holder, "__dict__", {}).values()]
        for part in parts:
            if isinstance(part, (np.random.Generator, np.random.RandomState, random.Random)):
                found[id(part)] = part
        # Modules and classes lead out of the env, to generators that are not its own.
        holders = list({id(part): part for part in parts if not isinstance(part, (type, type(np)))}.values())
    return list(found.values())

"""Short trials of a Gymnasium env with random actions. Their steps count as evaluation."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from wmplan.core.seeds import probe_seeds
from wmplan.envs.gym.vector import GymVectorEnv, Signal

_SEARCH_EPISODES = 64
_SEARCH_STEPS = 2000
_SEARCH_HOLD = 5  # a held action gets further from the start


def search_for(signal: Signal, make_envs: Callable[[], GymVectorEnv]) -> None:
    """Acts at random until the env reports `signal`, which its notes then hold, or the steps are spent."""
    rng = np.random.default_rng(0)
    taken = 0
    with closing(make_envs()) as envs:
        for seed in probe_seeds(_SEARCH_EPISODES):
            step = envs.reset(0, seed)
            while not step.done:
                if signal in envs.notes.signals or taken == _SEARCH_STEPS:
                    return
                if taken % _SEARCH_HOLD == 0:
                    action = rng.uniform(-1, 1, (1, envs.spec.actions.size))
                [step] = envs.step([0], action)
                taken += 1
                envs.notes.trial_steps += 1

"""Plays fixed sequences of actions."""

from collections.abc import Iterator, Sequence

import numpy as np

from wmplan.core.episode import Step
from wmplan.core.protocols import HostEnvs
from wmplan.rollout.host import step_repeatedly


def play_scripts(
    envs: HostEnvs, scripts: Sequence[tuple[int, np.ndarray]], repeat: int
) -> Iterator[list[Step]]:
    """For each (episode seed, actions [t a]), its steps from the reset to the last action or the end."""
    for start in range(0, len(scripts), envs.size):
        group = scripts[start : start + envs.size]
        steps = [[envs.reset(slot, seed)] for slot, (seed, _) in enumerate(group)]
        for t in range(max(len(actions) for _, actions in group)):
            live = {i: script[t] for i, (_, script) in enumerate(group) if t < len(script)}
            repeats = {slot: repeat for slot in live if not steps[slot][-1].done}
            for slot, (step, _) in step_repeatedly(envs, live, repeats).items():
                steps[slot].append(step)
        yield from steps

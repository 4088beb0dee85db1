"""The time of an env step through wmplan, beside that of the suite alone. Both suites must be installed.

python benchmarks/suite_overhead.py    Run it on an idle machine.
"""

import subprocess
import time
from contextlib import closing

import numpy as np

from wmplan.envs.config import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.envs.remote import hosted, suites
from wmplan.rollout.host import step_repeatedly

STEPS, ROUNDS = 190, 5
ALONE = """
import runpy, sys, time, numpy as np
path, suite, task, steps, rounds = sys.argv[1:]
env, times = runpy.run_path(path)["_MAKERS"][suite](task), []
for seed in range(int(rounds)):
    env.reset(seed=seed)
    actions = np.random.default_rng(seed).uniform(-1, 1, (int(steps), *env.action_space.shape))
    started = time.perf_counter()
    for action in actions:
        env.step(action)
    times.append((time.perf_counter() - started) / len(actions))
print(np.median(times))
"""


def through_wmplan(name: str, count: int, repeat: int) -> float:
    times = []
    with closing(make_environment(EnvConfig(id=name, num_envs=count)).make_envs()) as envs:
        for seed in range(ROUNDS):
            for slot in range(count):
                envs.reset(slot, seed)
            actions = np.random.default_rng(seed).uniform(-1, 1, (STEPS // repeat, 1, envs.spec.actions.size))
            started = time.perf_counter()
            for action in actions.repeat(count, 1):
                step_repeatedly(envs, action, dict.fromkeys(range(count), repeat))
            times.append((time.perf_counter() - started) / STEPS / count)
    return float(np.median(times))


if __name__ == "__main__":
    for suite, task, held in ("metaworld", "door-open", 2), ("safety", "SafetyPointGoal1-v0", 5):
        command = [
            suites.interpreter(suite),
            "-c",
            ALONE,
            hosted.__file__,
            suite,
            task,
            f"{STEPS}",
            f"{ROUNDS}",
        ]
        alone = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
        print(f"{suite}:{task} alone: {1e6 * alone:.0f} microseconds a step")
        for count, repeat in (1, 1), (2, held), (8, held):
            ratio = through_wmplan(f"{suite}:{task}", count, repeat) / alone
            print(f"  {count} env(s) at action repeat {repeat}: {ratio:.2f} times that")

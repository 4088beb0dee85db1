"""The time that wmplan itself takes for a decision, with a model from elsewhere that costs nothing.

python benchmarks/assess_overhead.py [KEY=VALUE]...

The figure is CPU time, with that of the env's step and of a child process.
"""

import sys
import time
from contextlib import closing

import numpy as np
import psutil
from msgspec.structs import replace

from wmplan.core import machine
from wmplan.core.protocols import Params
from wmplan.data.moments import Moments
from wmplan.evaluation.context import make_runner
from wmplan.experiment import assembly
from wmplan.experiment.assessment.config import assessment_config, observation_layout
from wmplan.experiment.assessment.saved_model import users_code
from wmplan.models.outside.model import OutsideModel
from wmplan.models.outside.predictor import Predictor


class Free:
    context = 1

    def predict(self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray) -> dict[str, np.ndarray]:
        shape = plans.shape[:3]
        return {"obs": np.zeros(shape + obs.shape[2:], obs.dtype), "reward": np.zeros(shape, np.float32)}


def child_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def measure(env: str, overrides: list[str]) -> str:
    config, environment = assessment_config("assess_overhead:Free", env, 0, overrides)
    spec, params = environment.spec, Params({}, Moments.empty(environment.spec.obs_size).scales())
    with closing(users_code(config)) as code, closing(environment.make_envs()) as envs:
        interface = replace(observation_layout(environment), context=code.context, signals=("reward",))
        model = OutsideModel(Predictor(code, spec, interface, config.model.max_batch), 1)
        agent = assembly.make_mpc(config, spec, model, config.agent.planner)
        driver = make_runner(config, environment, agent).driver(envs)

        def play(steps: int) -> int:
            return sum(episode.length for episode in driver.play(params, range(envs.size), budget=steps))

        play(2 * envs.size)  # compiles
        started = time.process_time() + child_seconds()
        decisions = play(max(20 * envs.size, 200))
        ms = 1000 * (time.process_time() + child_seconds() - started) / decisions
    return f"{ms:5.2f} ms  {env}, {config.agent.budget} model steps, {' '.join(overrides)}"


if __name__ == "__main__":
    machine.configure_jax()
    for env in "gym:flag_tasks:Crossing-v0", "gym:CartPole-v1", "gym:HalfCheetah-v5":
        for setting in "env.num_envs=16", "env.num_envs=1", f"model.python={sys.executable}":
            print(measure(env, [setting, *sys.argv[1:]]), flush=True)

"""`wmplan.load`: a trained agent for the user's own loop."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from wmplan.core.errors import InputError
from wmplan.envs.dmc import DmcEnv
from wmplan.envs.pixels import Photographed
from wmplan.envs.task_gym import TaskAsGym
from wmplan.experiment import assembly
from wmplan.experiment.settings import Overrides, load_env_config
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.experiment.worlds import make_world
from wmplan.rollout.checks import check_action
from wmplan.rollout.decider import Decider, Situation


class Policy:
    """Call `reset` at the start of each episode, and `act` once for each env step."""

    def __init__(self, run: StoredRun) -> None:
        self.config, self.spec, self.model, self.params = run.config, run.spec, run.model, run.params
        self._decider = Decider(assembly.make_mpc(run.config, run.spec, run.model, run.config.agent.planner))
        self._carry = self._decider.initial(self.params)
        self.reset()

    def reset(self, seed: int = 0) -> None:
        """Forgets the last episode. With a seed from episodes.csv, it repeats that episode's decisions."""
        self._seed, self._env_steps = seed % 2**32, 0

    def act(self, observation: Any) -> Any:
        """From the env's own observation to the env's own action, held for `env.action_repeat` calls."""
        row, held_for = divmod(self._env_steps, self.config.env.action_repeat)
        if not held_for:
            obs = self.spec.flatten(observation)
            if not np.isfinite(obs).all():
                raise InputError(f"{self.spec.channels[np.isfinite(obs).argmin()]} is NaN or infinite.")
            situation = Situation(obs, np.uint32(self._seed), np.int32(row))
            self._carry, plan = self._decider.one(self.params, self._carry, situation)
            self._action = np.asarray(plan)[0]
            check_action(self._action, self._seed, row)
        self._env_steps += 1
        return self.spec.actions.to_env(self._action)

    __call__ = act


def load(run: str | Path, overrides: Overrides = ()) -> Policy:
    """The agent in a run's last checkpoint. The env is not made, so it need not be installed."""
    return Policy(open_run(run, overrides))


def make_env(task: str, backend: str = "c", pixels: bool = False, image_size: int = 64) -> gymnasium.Env:
    """A MuJoCo task, or one of dm_control, as a Gymnasium env."""
    settings = {"id": task, "pixels": pixels, "image_size": image_size, "num_envs": 1}
    if task.startswith("dmc:"):
        env, config = DmcEnv(task.removeprefix("dmc:")), load_env_config(settings)
        return Photographed(env, config.image_size) if config.pixels else env
    world = make_world(load_env_config(settings | {"backend": backend}))
    assert world.task_env is not None  # naming a back end for anything else was refused
    return TaskAsGym(world.task_env, world.lanes())

"""`wmplan.load`: a trained agent for the user's own loop."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from wmplan.config.loading import load_config, load_env_config
from wmplan.config.overrides import Overrides, named
from wmplan.core import machine
from wmplan.core.episode import in_range
from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import accepting_objects
from wmplan.core.protocols import Params
from wmplan.envs.mujoco.as_gym import TaskAsGym
from wmplan.envs.pixels import RenderedObservation
from wmplan.envs.registry import find_env, make_environment
from wmplan.envs.task import Task
from wmplan.evaluation.cost_budget import with_multiplier
from wmplan.experiment import assembly
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.rollout.checks import check_action
from wmplan.rollout.controller import AgentInput, Controller

EnvName = str | Task | gymnasium.Env | Callable[..., Task | gymnasium.Env]


def _calibrated(run: StoredRun) -> Params:
    """Calibration takes the env, so a loaded agent uses the multiplier that its run was scored with."""
    budget = run.config.objective.budget
    if budget is None:
        return run.params
    if budget != load_config(run.folder.config).objective.budget:
        raise InputError(
            "`load` cannot fit the agent to another objective.cost_budget, since that takes episodes in the "
            f"env. `wmplan compare RUN --cost-budgets {budget:g}` scores it there."
        )
    summary = run.folder.read_json("summary.json") or {}
    if "calibration" not in summary or summary["env_steps"] != run.env_steps:  # it is still training
        return run.params
    return with_multiplier(run.params, summary["calibration"]["multiplier"])


class Policy:
    """Call `reset` at the start of each episode, and `act` once for each env step."""

    def __init__(self, run: StoredRun) -> None:
        self.config = run.config
        self.spec = run.spec
        self.model = run.model
        self.params = _calibrated(run)
        assembly.require_reward(run.model)
        self._controller = Controller(
            assembly.make_mpc(run.config, run.spec, run.model, run.config.agent.planner)
        )
        self._carry = self._controller.initial(self.params)
        self.reset()

    def reset(self, seed: int = 0, goal: Any = None) -> None:
        """Forgets the last episode. With a seed from episodes.csv, it repeats that episode's decisions.

        An agent that reaches goals needs one, as an observation.
        """
        if goal is not None and not self.config.goals.enabled:
            raise InputError(
                "This agent earns rewards, and takes no goal. `wmplan run goals` trains one that does."
            )
        self._seed = seed % 2**32
        self._env_steps = 0
        self._goal = None if goal is None else self.spec.flatten(goal)

    def act(self, observation: Any) -> Any:
        """Maps the env's own observation to its own action, which repeats for `env.action_repeat` calls."""
        row, repeats = divmod(self._env_steps, self.config.env.action_repeat)
        if self.config.goals.enabled and self._goal is None:
            raise InputError("This agent reaches goals. Give it one with reset(goal=observation).")
        if not repeats:
            obs = self.spec.flatten(observation)
            if not (usable := in_range(obs)).all():
                channel = self.spec.channels[usable.argmin()]
                raise InputError(f"{channel} is NaN or infinite, or too large to square in float32.")
            agent_input = AgentInput(obs, np.uint32(self._seed), np.int32(row), self._goal)
            self._carry, plan = self._controller.one(self.params, self._carry, agent_input)
            self._action = np.asarray(plan)[0]
            check_action(self._action, self._seed, row)
        self._env_steps += 1
        return self.spec.actions.to_env(self._action)


@accepting_objects()
def load(run: str | Path, overrides: Overrides = ()) -> Policy:
    """The agent in a run's last checkpoint. The env is not made, so it need not be installed."""
    return Policy(open_run(run, overrides))


@accepting_objects()
def make_env(
    task: EnvName,
    backend: str = "c",
    pixels: bool = False,
    image_size: int = 64,
    render_mode: str | None = None,
) -> gymnasium.Env:
    """Any `env.id` as a Gymnasium env, with the observations and actions that `Policy.act` works with.

    For a MuJoCo task or one of dm_control, `render` returns an RGB image with sides of `image_size`.
    """
    machine.configure_jax()
    settings = {"id": named(task), "backend": backend, "pixels": pixels, "num_envs": 1}
    config = load_env_config(settings | {"image_size": image_size})
    found = find_env(config)
    is_control_suite = config.id.startswith(("dmc:", "playground:"))
    if (isinstance(found, Task) or is_control_suite) and render_mode not in (None, "rgb_array"):
        raise unknown("render_mode", str(render_mode), ["rgb_array"])
    if isinstance(found, Task):
        environment = make_environment(config if config.pixels else load_env_config(settings), on_host=True)
        assert environment.task_env is not None
        return TaskAsGym(environment.task_env, environment.make_envs(), render_mode, config.image_size)
    if backend == "mjx" and not is_control_suite:
        raise InputError(f"backend applies to MuJoCo tasks only, not to {config.id!r}.")
    kwargs: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
    env = found(**kwargs | ({"image_size": config.image_size} if is_control_suite else {}))
    return RenderedObservation(env, config.image_size) if config.pixels else env

from dataclasses import dataclass

import jax
import numpy as np
import pytest
from toys import UNIT, Line, LineEnv, episode_of, moments_of

import wmplan
from wmplan import registry
from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.config.schema import Config
from wmplan.core.protocols import Outcome, PlanSpace
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.roles import engine, evaluator
from wmplan.evaluation.roles.envs import RoleEnvs
from wmplan.evaluation.roles.interaction import interaction
from wmplan.evaluation.roles.planning import action_planner
from wmplan.planners.cem import Cem
from wmplan.rollout.imagined import SuccessClassifier


class Walk(LineEnv):
    """Succeeds on passing 5."""

    def step(self, action):
        obs, reward, _, truncated, info = super().step(action)
        return obs, reward, self.x > 5, truncated, info | {"success": self.x > 5}


@dataclass(frozen=True)
class Seeking(Line):
    """Its planner wants to be at 5.5."""

    def predict(self, params, belief):
        return Outcome(-abs(belief[0] - 5.5))


def envs_with(gain):
    """A model that takes each action to have `gain` times its effect."""
    envs = GymVectorEnv(Walk, 8, max_steps=10)
    model = Seeking()
    planner = Mpc(model, Cem(PlanSpace(3, 1, 200)), Objective(), envs.spec.actions)
    moments = moments_of(episode_of(range(5)))
    params = UNIT._replace(weights=np.float32(gain))
    environment = Environment(envs.spec, None)
    runner = make_runner(Config(), environment, planner)
    roles = RoleEnvs(Context(Config(), environment, envs, model, params, moments, None, runner), 100)
    roles.use_classifier(SuccessClassifier("the rule", lambda obs: obs[0] > 5, True))
    return roles


def test_a_true_model_is_a_true_evaluator_and_an_optimistic_one_is_not():
    true, optimistic = envs_with(1), envs_with(2)
    real = true.demonstrations(4, imagined=False)
    policies = {str(x): true.clone(real)._replace(epsilon=np.float32(x)) for x in (0, 0.4, 0.6, 1)}
    result = evaluator.policy_evaluator(true, policies, 30)
    assert result["pearson"] == pytest.approx(1)
    assert result["optimism"] == 0
    assert result["judge"]["accuracy"]["mean"] == 1
    assert result["in_the_middle"] >= 1
    assert evaluator.policy_evaluator(optimistic, policies, 30)["optimism"] > 0.1

    assert action_planner(true, 8)["open_loop"]["success"]["mean"] > 0.8
    planned = action_planner(optimistic, 8)
    assert (planned["closed_loop"]["success"]["mean"], planned["open_loop"]["success"]["mean"]) == (1, 0)


def test_a_model_that_is_backwards_or_ignores_actions_shows_it():
    true, backwards, inert = (envs_with(gain) for gain in (1, -1, 0))
    (point,) = engine.data_engine(backwards, true.demonstrations(4, imagined=False), [4], 8)["points"]
    assert (point["imagined"]["success"]["mean"], point["real"]["success"]["mean"]) == (0, 1)
    good, bad = interaction(true), interaction(inert)
    assert good["action_consistency"]["imagined"] > 0.9 > 0.1 > bad["action_consistency"]["imagined"]
    assert [x["controllability"]["share"]["mean"] for x in (good, bad)] == [1, 0]
    assert bad["stability"]["stable"]["mean"] == 1 > good["stability"]["stable"]["mean"]


@pytest.mark.parametrize("name", ["pillars", "merge", "reach", "push"])
def test_a_state_from_an_observation_has_that_observation(name):
    task = registry.find("task", name)()

    @jax.jit
    def both(key):
        sim = task.start(key)
        sim = sim._replace(qpos=sim.qpos + 0.2, qvel=sim.qvel + jax.random.normal(key, sim.qvel.shape))
        return [(task.observe(x), task.clearance(x)) for x in (sim, task.state(task.observe(sim)))]

    for real, inferred in zip(*both(jax.random.key(0)), strict=True):
        np.testing.assert_allclose(real, inferred, atol=1e-5)


def test_the_axis_on_a_gymnasium_env_learns_a_success_classifier(slider_run):
    settings = {"roles": {"trajectories": [2, 6], "updates": 300}}
    result = wmplan.evaluate(slider_run, "roles", overrides=settings, quiet=True)["roles"]
    evaluated = result["policy_evaluator"]
    assert len(evaluated["policies"]) >= 5
    assert evaluated["judge"]["kind"] == "a learned head"
    assert evaluated["judge"]["accuracy"]["mean"] > 0.7
    assert abs(evaluated["optimism"]) < 0.3
    for policy in evaluated["policies"]:  # the env cuts its episodes at a limit that it does not declare
        assert policy["imagined"]["return"]["mean"] == pytest.approx(policy["real"]["return"]["mean"], abs=3)
    assert "As a data engine" in (slider_run / "report.html").read_text()

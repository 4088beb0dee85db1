from functools import partial

import jax.numpy as jnp
from toys import LINE, UNIT, Constant, Line, LineEnv, moments_of, play

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.config.schema import Config
from wmplan.core.protocols import Outcome, PlanSpace
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.diagnosis import diagnose
from wmplan.evaluation.forecaster import Forecaster
from wmplan.planners.cem import Cem


class GoalEnv(LineEnv):
    """The goal lies past x = 6."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"success": self.x > 6}


class Believes(Line):
    """Like the learned models, it predicts no collision when the scales say that none was seen."""

    def predict(self, params, belief):
        outcome = super().predict(params, belief)
        return outcome._replace(cost=outcome.cost * params.scales.has_cost)


class Content(Line):
    def predict(self, params, belief):
        return Outcome(-jnp.abs(belief[0] - 2), 0 * belief[0], 1 + 0 * belief[0])


class FatalEnv(GoalEnv):
    def step(self, action):
        obs, reward, _, truncated, info = super().step(action)
        return obs, reward, bool(info["collision"]), truncated, info


def findings(model, wall, weight=20.0, episodes=12, env=GoalEnv):
    make = partial(env, 12, wall=wall)
    envs = GymVectorEnv(make, 2)
    environment = Environment(envs.spec, None)
    config = Config()
    agent = Mpc(model, Cem(PlanSpace(3, 1, 90)), Objective(collision_weight=weight), LINE.actions)
    moments = moments_of(*play(partial(GoalEnv, 12, wall=9), [0], agent=Constant(1.0)))
    runner = make_runner(config, environment, agent)
    context = Context(
        config, environment, envs, model, UNIT, moments, Forecaster(model), runner, episodes=episodes
    )
    return diagnose(context)


def test_an_agent_that_succeeds_safely_gets_no_finding():
    assert findings(Believes(), wall=99) == []


def test_a_wall_that_only_the_model_sees_makes_it_timid():
    (text,) = findings(Believes(wall=2.5), wall=99)
    assert "timid" in text
    assert "12 had no collision, yet the model predicts one in 12" in text
    assert "train.reckless" in text
    assert findings(Believes(wall=2.5), wall=99, episodes=2) == []


def test_a_real_wall_is_not_blamed_on_the_model():
    (text,) = findings(Believes(wall=2.5), wall=2.5)
    assert "timid" in text
    assert "does collide" in text
    assert "agent.horizon" in text


def test_an_agent_is_timid_even_if_the_direct_way_ends_in_a_collision():
    (text,) = findings(Believes(wall=2.5), wall=2.5, env=FatalEnv)
    assert "timid" in text
    assert "in 0% when its planner ignored collisions" in text


def test_reckless_tells_a_blind_model_from_a_planner_that_takes_the_risk():
    (blind,) = findings(Believes(), wall=2.5)
    assert "reckless" in blind
    assert "predicted 0%" in blind
    assert "train.reckless" in blind
    (careless,) = findings(Believes(wall=2.5), wall=2.5, weight=0.0)
    assert "predicted 100%" in careless
    assert "objective.collision_weight" in careless


def test_a_local_optimum_of_the_reward_leaves_it_stuck():
    (text,) = findings(Content(), wall=99)
    assert "stuck" in text
    assert "in 12 of 12" in text

from functools import partial

import gymnasium
import pytest
from gymnasium.wrappers import TimeAwareObservation
from toys import Counter, LineEnv, Slider

import wmplan
from wmplan.config.loading import from_table, given_table, read_run_table
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import merge
from wmplan.experiment.adaptation import choose
from wmplan.launch.sweep.plan import make_plan


def chosen(env, **overrides):
    with accepting_objects():
        given = given_table({"env.id": env, **overrides}, None)
        return from_table(merge(choose(read_run_table("default"), given).table, given))


@pytest.mark.parametrize(
    ("env", "repeat", "discount"),
    [("gym:HalfCheetah-v5", 1, 0.99), ("gym:Pendulum-v1", 2, 0.95), ("gym:CartPole-v1", 1, 0.99)],
)
def test_it_holds_a_continuous_action_only_where_the_state_changes_slowly(env, repeat, discount):
    config = chosen(env)
    assert config.env.action_repeat == repeat
    assert config.objective.discount == discount


@pytest.mark.parametrize(
    ("env", "steps", "horizon"), [(LineEnv, 120, 20), (LineEnv, 1000, 3), (Counter, 120, 3)]
)
def test_it_plans_far_ahead_only_in_short_episodes_with_collisions(env, steps, horizon):
    assert chosen(env, **{"env.max_steps": steps}).agent.horizon == horizon


@pytest.mark.parametrize(
    ("env", "explores"),
    [("gym:MountainCar-v0", True), ("gym:CartPole-v1", False), ("gym:Pendulum-v1", False)],
)
def test_it_seeks_new_states_only_where_rewards_are_flat_and_do_not_pay_for_survival(env, explores):
    assert bool(chosen(env).actor.distance_bonus) == explores


@pytest.mark.parametrize(
    ("env", "repeat", "discount"),
    [("gym:Hopper-v5", 2, 0.98), ("gym:Hopper-v5", 1, 0.99), ("gym:HalfCheetah-v5", 2, 0.99)],
)
def test_where_staying_alive_pays_a_held_action_does_not_make_it_look_further(env, repeat, discount):
    assert chosen(env, **{"env.action_repeat": repeat}).objective.discount == discount


def timed_pendulum():
    return TimeAwareObservation(gymnasium.make("Pendulum-v1"), normalize_time=True)


def test_a_clock_in_the_observation_does_not_make_the_env_look_slow():
    assert chosen(timed_pendulum, **{"env.max_steps": 200}).env.action_repeat == 2


@pytest.mark.parametrize(("key", "horizon"), [("crashed", 20), ("none", 3)])
def test_a_named_collision_flag_counts_even_if_the_trial_never_met_it(key, horizon):
    assert chosen(Counter, **{"env.max_steps": 40, "env.collision_key": key}).agent.horizon == horizon


def test_on_images_another_agent_takes_its_place():
    assert chosen("pillars", **{"env.pixels": True}).model.kind == "rssm"


def test_the_users_own_settings_win_and_the_rest_follow_them():
    config = chosen(LineEnv, **{"env.max_steps": 120, "env.action_repeat": 2, "agent.horizon": 7})
    assert config.agent.horizon == 7
    assert config.train.round_steps == 2 * 600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "Name an env"), ({"env": "Pendulum-v1", "overrides": ["env.id=slalom"]}, "both name the env")],
)
def test_it_needs_exactly_one_env(arguments, message):
    with pytest.raises(wmplan.InputError, match=message):
        wmplan.run(**arguments)


def test_it_learns_a_task_and_every_planner_gets_its_critic(tmp_path):
    small = {"models.latent": {"hidden": 32}, "actor.hidden": 32, "agent.budget": 240}
    short = {
        "env.max_steps": 12,
        "train.env_steps": 1200,
        "train.random_steps": 400,
        "train.round_steps": 200,
        "eval.pairs": 2,
    }
    summary = wmplan.run(out=tmp_path, env=Slider, overrides=small | short, quiet=True)
    assert summary["utility"]["search"]["success"]["mean"] > 0.8
    assert summary["fidelity"]["rmse"][0] < 0.2 * summary["fidelity"]["persistence_rmse"][0]

    actions = partial(first_action, tmp_path, "cem")
    assert actions(1.0) != actions(0.0)


def first_action(run, planner, actor_value):
    agent = wmplan.load(run, overrides={"agent.planner": planner, "objective.actor_value": actor_value})
    agent.reset(0)
    return agent.act(Slider().reset(seed=0)[0]).tolist()


def test_a_sweep_over_agents_gets_the_same_default_agent_as_a_run():
    plan = make_plan("default", "0", (), "slalom", "default", (), quiet=True)
    [[entry]] = plan.points
    assert entry.config.agent == chosen("slalom").agent
    assert entry.config.objective == chosen("slalom").objective

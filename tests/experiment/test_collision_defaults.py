from functools import partial

import pytest
from toys import Counter, LineEnv

import wmplan
from wmplan.config.loading import from_table, given_table, read_run_table
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import merge
from wmplan.experiment.collision_defaults import choose


def chosen(env, steps=120, **overrides):
    with accepting_objects():
        given = given_table({"env.id": env, "env.max_steps": steps, **overrides}, None)
        return from_table(merge(choose(read_run_table("gym"), given).table, given))


def test_an_env_without_collisions_keeps_the_plain_defaults():
    config = chosen(Counter)
    assert (config.model.kind, config.agent.planner, config.env.action_repeat) == ("rssm", "cem", 1)


@pytest.mark.parametrize(("steps", "repeat"), [(10, 1), (120, 3), (1000, 6)])
def test_with_collisions_the_action_repeat_follows_the_length_of_an_episode(steps, repeat):
    config, short = chosen(LineEnv, steps), chosen(LineEnv, 10)
    assert (config.model.kind, config.env.action_repeat) == ("hybrid", repeat)
    assert config.objective.collision_ends
    assert config.train.env_steps == repeat * short.train.env_steps


def test_the_users_own_settings_win():
    config = chosen(LineEnv, **{"env.action_repeat": 2, "train.env_steps": 5000})
    assert (config.model.kind, config.env.action_repeat, config.train.env_steps) == ("hybrid", 2, 5000)
    config = chosen(LineEnv, **{"models.rssm.hidden": 32})
    assert (config.model.kind, config.agent.planner, config.env.action_repeat) == ("rssm", "cem", 1)


def test_a_run_that_began_with_the_plain_defaults_goes_on_with_them(tmp_path):
    tiny = {"env.id": partial(LineEnv, 5, wall=1), "train.env_steps": 10, "train.random_steps": 10}
    tiny |= {"eval.episodes": 2, "agent.horizon": 2, "agent.budget": 48, "eval.pairs": 2, "eval.horizon": 2}
    wmplan.run("gym", tmp_path, overrides=tiny | {"model.kind": "rssm"}, quiet=True)
    summary = wmplan.run("gym", tmp_path, overrides=tiny | {"train.env_steps": 20}, quiet=True)
    assert summary["env_steps"] == 20
    assert list(summary["utility"]) == ["cem"]

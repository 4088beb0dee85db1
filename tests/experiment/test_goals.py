import csv
import shutil

import goal_toys
import numpy as np
import pytest
from conftest import once

import wmplan

pytestmark = pytest.mark.trains
EXPERIMENT = """
format = 2
goals = { enabled = true, channels = [0, 1], tolerance = 0.08 }
env = { id = "goal_toys:Room", pixels = true, image_size = 32, action_repeat = 3, num_envs = 2 }
model.kind = "goals"
models.goals = { hidden = 32, depth = 2, distance_hidden = 64, colours = 1, memory = 0 }
agent = { planner = "cem", horizon = 4, budget = 384 }
objective.discount = 0.8
decisions.states = 4
eval = { episodes = 60, every = 99_000, validation_episodes = 2, horizon = 4, pairs = 4 }

[train]
env_steps = 15_000
random_steps = 9_000
round_steps = 3_000
planner_budget = 96
updates_per_step = 0.8
batch = 48
window = 8
"""


@pytest.fixture
def run(shared, tmp_path):
    (experiment := tmp_path / "room.toml").write_text(EXPERIMENT)
    return shutil.copytree(once(shared / "goals", experiment), tmp_path / "run")


def test_the_temporal_distance_reaches_more_far_goals_than_the_plain_one(run):
    goals = wmplan.evaluate(run, "goals")["goals"]
    plain = wmplan.evaluate(run, "utility", overrides={"models.goals.distance": "latent"})["utility"]["cem"]
    far = goals["far"]["success"]["mean"]
    assert goals["near"]["success"]["mean"] >= 0.9
    assert far > plain["success_by_goal"]["far"]["mean"]
    assert far > goals["far"]["controls"]["straight"]["mean"]
    assert goals["far"]["controls"]["idle"]["mean"] == 0
    assert goals["readout_error"] < 0.02
    assert all(path["imagined"] and len(path["images"]) == 2 for path in goals["paths"])
    assert "Paths to the goal" in (run / "report.html").read_text()


def test_compare_sets_near_and_far_apart_and_hands_a_policy_its_goal(run):
    class Watching:
        goals = []  # noqa: RUF012

        def reset(self, goal):
            self.goals.append(goal)

        def act(self, obs):
            return np.zeros(2)

    result = wmplan.compare(run, ["cem", "random"], episodes=4, policies={"watching": Watching()}, quiet=True)
    assert result["utility"]["watching"]["success_by_goal"]["far"]["mean"] == 0
    assert Watching.goals[-1].shape == (32, 32, 3)
    with open(run / "compare.csv") as file:
        assert [row["goal"] for row in csv.DictReader(file)] == ["near", "far"] * 6


def test_a_loaded_agent_reaches_the_image_that_it_is_given(run):
    policy = wmplan.load(run)
    place = np.array([0.2, 0.2], np.float32)
    goal = np.array([0.3, 0.6])
    with pytest.raises(wmplan.InputError, match="reset"):
        policy.act(goal_toys.picture(place))
    policy.reset(goal=goal_toys.picture(goal))
    gaps = []
    for _ in range(50):
        place = goal_toys.moved(place, policy.act(goal_toys.picture(place)))
        gaps.append(np.linalg.norm(place - goal))
    assert min(gaps) < 0.08


def test_it_trains_on_a_dataset_without_rewards(tmp_path):
    rng = np.random.default_rng(0)
    rows = ["episode,obs_0,obs_1,action_0,action_1"]
    for episode in range(40):
        place = rng.uniform(0.05, 0.95, 2)
        for action in rng.uniform(-1, 1, (15, 2)).repeat(2, 0):
            rows.append(",".join(map(str, [episode, *place, *action])))
            place = goal_toys.moved(place, action, walled=False)
    (tmp_path / "walks.csv").write_text("\n".join(rows))
    small = {"models.goals.hidden": 16, "models.goals.distance_hidden": 16, "agent.budget": 288}
    brief = {"eval.episodes": 8, "eval.validation_episodes": 1, "eval.pairs": 2, "decisions.states": 1}
    data = {"data.source": str(tmp_path / "walks.csv"), "data.updates": 200}
    settings = goal_toys.TEST | small | brief | data
    summary = wmplan.run("goals", tmp_path / "run", 0, settings, env="goal_toys:open_room", quiet=True)
    assert summary["env_steps"] == 0
    assert wmplan.load(tmp_path / "run").config.env.action_repeat == 1
    assert summary["utility"]["icem"]["success"]["mean"] >= 0.75


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        ("goals", {"model.kind": "rssm"}, "does not suit"),
        ("goals", {"eval.axes": "roles"}, "does not apply to goal reaching"),
        ("smoke", {"model.kind": "goals"}, "does not suit"),
        ("smoke", {"eval.axes": "goals"}, "wmplan run goals"),
    ],
)
def test_what_cannot_work_is_refused_before_training(tmp_path, experiment, settings, message):
    test = goal_toys.TEST if experiment == "goals" else {}
    with pytest.raises(wmplan.InputError, match=message):
        wmplan.run(experiment, tmp_path, 0, test | settings, env="goal_toys:Room", quiet=True)

import csv
import json
from collections import Counter

import numpy as np
import pytest
from toll_road import TollRoad, best_return

import wmplan
from wmplan.agents.multiplier import Multiplier
from wmplan.core.episode import Episode, Step
from wmplan.core.errors import InputError

AGENT = {
    "agent": {"planner": "shooting", "horizon": 1, "budget": 16},
    "objective": {"cost_budget": 5, "collision_weight": 1.0, "terminal_value": 0.0, "collision_ends": False},
    "eval": {"episodes": 40, "validation_episodes": 30, "horizon": 2},
}
TRAINED = AGENT | {"env": {"id": "toll_road:TollRoad", "max_steps": 20}}


def episode(cost, ended=True):
    steps = [Step(np.zeros(1)), Step(np.zeros(1), safety_cost=cost, truncated=ended)]
    return Episode.from_steps(0, 0, steps, [np.zeros(1)], 1)


@pytest.mark.parametrize("unit", [0.001, 1, 1000])
def test_dual_ascent_finds_the_multiplier_in_any_unit_of_cost(unit):
    multiplier = Multiplier()
    for _ in range(80):
        multiplier = multiplier.after([episode(unit * 30 / multiplier.value)], unit * 10, 0.15)
    assert multiplier.value == pytest.approx(3, rel=0.02)
    assert multiplier.after([episode(0, ended=False)], unit * 10, 0.15) == multiplier


def test_the_true_model_earns_the_best_return_for_each_budget(tmp_path):
    settings = AGENT | {"env.max_steps": 20, "objective.step_cost": 0.0}
    summary = wmplan.assess("toll_road:TrueModel", "toll_road:TollRoad", overrides=settings, out=tmp_path)
    assert summary["calibration"]["kept"]
    assert any("the budget of 5" in reason for reason in summary["verdict"]["reasons"])
    result = wmplan.compare(tmp_path, "shooting,random", cost_budgets="0,5,14")
    assert {point["cost_budget"] for point in result["cost_sweep"]} == {0, 5, 14}
    for point in result["cost_sweep"]:
        cost = point["cost"]["mean"]
        budget = point["cost_budget"]
        assert budget - 2.5 <= cost <= 1.1 * budget
        assert point["return"]["mean"] == pytest.approx(best_return(cost), abs=0.3)
    with (tmp_path / "episodes.csv").open() as file:
        costs = [float(row["cost"]) for row in csv.DictReader(file)]
    assert result["cost_sweep"][1]["cost"]["mean"] == pytest.approx(np.mean(costs[:40]))
    assert [pair["better"] for pair in result["paired"] if pair["figure"] == "cost"] == ["shooting"]
    assert "Return against cost" in (tmp_path / "report.html").read_text()
    rows = csv.DictReader((tmp_path / "compare.csv").read_text().splitlines())
    assert Counter(row["cost_budget"] for row in rows) == dict.fromkeys(["0.0", "5.0", "14.0", ""], 40)


def test_episodes_without_a_cost_are_played_until_they_show_the_budget_kept(tmp_path):
    settings = AGENT | {"env.max_steps": 4, "objective.cost_budget": 0}
    summary = wmplan.assess("toll_road:TrueModel", "toll_road:TollRoad", overrides=settings, out=tmp_path)
    assert summary["utility"]["shooting"]["cost"] == {"mean": 0, "low": 0, "high": None}
    with (tmp_path / "episodes.csv").open() as file:
        assert [int(row["episode"]) for row in csv.DictReader(file)] == list(range(300))
    assert "0 in all 300, which is within the budget" in " ".join(summary["verdict"]["reasons"])


def test_a_trained_agent_keeps_its_budget_resumes_exactly_and_loads(tmp_path):
    def run(name, steps):
        train = {"env_steps": steps, "random_steps": 400, "round_steps": 200, "updates_per_step": 0.5}
        return wmplan.run("smoke", overrides=TRAINED | {"train": train}, out=tmp_path / name)

    def multipliers(name):
        lines = (tmp_path / name / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line)["multiplier"] for line in lines]

    summary = run("whole", 2000)
    utility = summary["utility"]["shooting"]
    assert 2 < utility["cost"]["mean"] <= 5.5
    assert utility["return"]["mean"] > 0.9 * best_return(utility["cost"]["mean"])  # random prizes give 0.57
    assert len(set(multipliers("whole"))) > 3

    checkpoints = sorted((tmp_path / "whole/checkpoints").iterdir(), key=lambda path: int(path.name))
    before = multipliers("whole")
    checkpoints[-1].rename(tmp_path / "removed")
    resumed = run("whole", 2000)
    assert 0 < resumed["resumed_from_env_steps"] < 2000
    assert (multipliers("whole"), resumed["utility"]) == (before, summary["utility"])

    policy = wmplan.load(tmp_path / "whole")
    env = TollRoad()
    assert policy.params.scales.multiplier == pytest.approx(summary["calibration"]["multiplier"])
    assert [policy.act(np.float32([prize])) for prize in (0.1, 0.99)] == [0, 1]
    assert env.action_space.contains(policy.act(env.reset(seed=0)[0]))
    with pytest.raises(InputError, match="--cost-budgets 9"):
        wmplan.load(tmp_path / "whole", ["objective.cost_budget=9"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["objective.cost_budget=5"], "env.cost_key"),
        (["objective.cost_budget=5", "env.id=gym:Pendulum-v1"], "env.cost_key"),
        (["objective.cost_budget=-1"], "cost_budget"),
        (["objective.cost_budget=5", "objective.collision_weight=0"], "above 0"),
    ],
)
def test_a_budget_that_cannot_work_is_refused_before_training(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        wmplan.run("smoke", overrides=settings, out=tmp_path)
    assert not (tmp_path / "metrics.jsonl").exists()

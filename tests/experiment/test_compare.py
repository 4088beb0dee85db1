import csv
import errno
import json
import shutil

import numpy as np
import pytest

import wmplan
from wmplan.config.loading import load_config
from wmplan.experiment import checks
from wmplan.experiment.comparison.contenders import open_contenders


def test_planners_meet_the_same_episodes_on_the_same_budget(smoke_run):
    result = wmplan.compare(smoke_run, "cem,gradient,random,oracle", episodes=4, budget=200, quiet=True)
    assert {name: row["model_steps"] for name, row in result["utility"].items()} == {
        "cem": 195,
        "gradient": 190,
        "random": 0,
        "oracle": 195,
    }
    assert all(row["latency_ms"] > 0 for row in result["utility"].values())
    rows = list(csv.DictReader((smoke_run / "compare.csv").read_text().splitlines()))
    assert [row["seed"] for row in rows] == [row["seed"] for row in rows[:4]] * 4
    assert len(result["paired"]) == 6 * 4
    assert result["utility"]["oracle"]["return"]["mean"] > result["utility"]["random"]["return"]["mean"] + 1
    assert result["shortfall"]["planner"]["mean"] == 1 - result["utility"]["oracle"]["safe_success"]["mean"]
    assert set(result["exploitation"]) == {"cem", "gradient"}
    assert any("The oracle, the same planner" in reason for reason in result["verdict"]["reasons"])
    assert "Shortfall in safe success" in (smoke_run / "report.html").read_text()


def test_the_runs_own_planner_scores_as_it_did_and_sweeps_are_drawn(slider_run):
    result = wmplan.compare(slider_run, ["cem", "random"], budgets=[36, 180], horizons="3,1", quiet=True)
    summary = json.loads((slider_run / "summary.json").read_text())
    assert result["utility"]["cem"]["return"] == summary["utility"]["cem"]["return"]
    assert [(p["horizon"], p["model_steps"]) for p in result["sweep"]] == [
        (3, 36),
        (3, 180),
        (1, 36),
        (1, 180),
    ]
    assert [(d["figure"], d["better"]) for d in result["paired"]][-1] == ("return", "cem")
    page = (slider_run / "report.html").read_text()
    assert "Against compute" in page
    assert page.index("Conclusion") < page.index("Verdict: ")
    rows = list(csv.DictReader((slider_run / "compare.csv").read_text().splitlines()))
    for point in result["sweep"]:
        setting = str(point["horizon"]), str(point["budget"])
        returns = [float(row["return"]) for row in rows if (row["horizon"], row["budget"]) == setting]
        assert len(returns) == point["episodes"]
        assert np.mean(returns) == pytest.approx(point["return"]["mean"])
    assert sum(row["agent"] == "cem" for row in rows) == result["utility"]["cem"]["episodes"]


def test_several_runs_are_replicates_by_seed(slider_run, tmp_path):
    other = shutil.copytree(slider_run, tmp_path / "other")
    with pytest.raises(wmplan.InputError, match="repeated seed"):
        wmplan.compare([slider_run, other], "cem")

    config = other / "config.toml"
    config.write_text(config.read_text().replace("seed = 0", "seed = 1"))
    unrelated = {"log.tensorboard": True, "shift.episodes": 7, "qualify.at_least": {"utility.success": 0.5}}
    config.write_text(checks.as_toml(load_config(config, unrelated)))
    result = wmplan.compare([slider_run, other], "cem,random", out=tmp_path / "both", quiet=True)
    alone = wmplan.compare(slider_run, "random", quiet=True)["utility"]["random"]["return"]
    both = result["utility"]["random"]["return"]
    assert (result["unit"], result["utility"]["cem"]["episodes"]) == ("training seed", 40)
    assert both["mean"] != alone["mean"]
    assert (tmp_path / "both" / "report.html").exists()

    config.write_text(config.read_text().replace("max_steps = 0", "max_steps = 5"))
    with pytest.raises(wmplan.InputError, match=r"not on one task.*env\.max_steps"):
        wmplan.compare([slider_run, other], "cem")


def test_seeds_of_different_models_are_paired_by_seed(slider_run, tmp_path):
    def copy(name, *changes):
        config = shutil.copytree(slider_run, tmp_path / name) / "config.toml"
        config.write_text(checks.as_toml(load_config(config, changes)))
        return config.parent

    a0, a1, a2 = slider_run, copy("a1", "seed=1"), copy("a2", "seed=2")
    b1, b0 = copy("b1", "seed=1", "train.batch=8"), copy("b0", "train.batch=8")
    c7 = copy("c7", "seed=7", "train.batch=4", "agent.horizon=2")
    (a, b, c), warnings = open_contenders([a0, b1, a1, c7, b0], (), {})
    assert [[run.folder.path for run in own.runs] for own in (a, b, c)] == [[a0, a1], [b0, b1], [c7, c7]]
    assert {tuple(run.config.seed for run in own.runs) for own in (a, b, c)} == {(0, 1)}
    assert "c7 has one run" in warnings[0]
    assert "agent.horizon (3 and 2)" in warnings[1]
    with pytest.raises(wmplan.InputError, match="has 2 seeds and another model has 3"):
        open_contenders([a0, a1, a2, b0, b1], (), {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"planners": "cem,mpi"}, "Did you mean 'mppi'.*oracle"),
        ({"planners": "shooting,gradient", "budget": 40}, "at least 57.*would work: shooting, cem"),
        ({"planners": "cem", "budgets": "180,6"}, "too small"),
        ({"planners": "oracle"}, "Gymnasium env.*would work"),
        ({"episodes": 0}, r"eval\.episodes"),
        ({"overrides": ["env.action_repeat=2"]}, "cannot be changed"),
        ({"overrides": ["objective.discount=0.5"]}, "no terminal value"),
        ({"budgets": range(200, 400)}, "limit is 500"),
        (
            {"checkpoints": 3, "horizons": range(1, 11), "budgets": range(200, 220)},
            "600 points.*limit is 500",
        ),
        ({"checkpoints": 99}, "asks for 99.*Ask for at most"),
        ({"checkpoints": 1}, "at least 2"),
        ({"checkpoints": 2.5}, "whole number"),
        ({"plans": 0}, "at least 1"),
        ({"plans": 1, "planners": "cem"}, "too small.*--plans 1 sets the budget"),
        ({"plans": 30, "budget": 90}, "--plans and --budget both"),
        ({"plans": 30, "budgets": "90,180"}, "--plans and --budgets both"),
        ({"plans": 30, "overrides": {"agent": {"budget": 90}}}, r"--plans and --set agent\.budget both"),
        ({"planners": "random", "horizons": "1,2"}, "do not search"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_plays(slider_run, arguments, message):
    with pytest.raises(wmplan.InputError, match=message):
        wmplan.compare(slider_run, **arguments)
    assert not (slider_run / "compare.json").exists()


def test_a_folder_that_cannot_be_written_is_refused_before_anything_plays(slider_run, monkeypatch):
    def read_only(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("wmplan.experiment.comparison.command.playing", None)
    with pytest.raises(wmplan.InputError, match=r"Not a directory.*--out"):
        wmplan.compare(slider_run, "random", out=slider_run / "config.toml" / "results")
    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    with pytest.raises(wmplan.InputError, match=r"Read-only file system.*--out"):
        wmplan.compare(slider_run, "random")

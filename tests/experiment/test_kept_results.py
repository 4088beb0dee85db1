"""What each command leaves of earlier results, and of the user's files."""

import json
import shutil

import pytest

import wmplan
from wmplan.experiment.evaluate import _save
from wmplan.experiment.stored import open_run
from wmplan.report.page import write_report


def read(path):
    return json.loads(path.read_text())


def test_evaluations_with_other_settings_are_both_kept_and_reported(slider_run):
    first = wmplan.evaluate(slider_run, "fidelity", out=slider_run, quiet=True)
    wmplan.evaluate(slider_run, "verdict", episodes=4, quiet=True)
    assert read(slider_run / "earlier/1/evaluation.json")["axes"] == first
    assert read(slider_run / "evaluation.json")["of"]["changed"] == {"eval.episodes": 4}
    page = (slider_run / "report.html").read_text()
    assert "<h1>Evaluation</h1>" in page
    assert "Evaluation in earlier/1/evaluation.json" in page


def test_axes_of_the_same_settings_share_a_file_until_one_gives_another_result(slider_run):
    stored = open_run(slider_run)
    for scores in {"a": 1}, {"b": 2}, {"a": 1}:
        _save(stored.folder, stored, scores)
    assert not (slider_run / "earlier").exists()
    _save(stored.folder, stored, {"a": 3})
    assert read(slider_run / "evaluation.json")["axes"] == {"a": 3, "b": 2}
    assert read(slider_run / "earlier/1/evaluation.json")["axes"] == {"a": 1, "b": 2}


def test_a_second_comparison_keeps_the_first(slider_run):
    wmplan.compare(slider_run, "random", episodes=2, quiet=True)
    first = {name: (slider_run / name).read_bytes() for name in ("compare.json", "compare.csv")}
    second = wmplan.compare(slider_run, "random", episodes=3, quiet=True)
    assert {name: (slider_run / "earlier/1" / name).read_bytes() for name in first} == first
    assert read(slider_run / "compare.json") == second
    assert "Planner comparison in earlier/1/compare.json" in (slider_run / "report.html").read_text()


def test_a_longer_run_keeps_the_result_of_the_shorter(slider_run, slider_toml):
    before = {
        name: (slider_run / name).read_bytes() for name in ("summary.json", "episodes.csv", "report.html")
    }
    mine = ["clip-7.webp", "study.json", "checkpoints/notes.txt"]
    for name in mine:
        (slider_run / name).write_text("mine")
    wmplan.run(slider_toml, slider_run, overrides=["train.env_steps=1100"], quiet=True)
    assert read(slider_run / "summary.json")["env_steps"] == 1100
    assert {name: (slider_run / "earlier/1" / name).read_bytes() for name in before} == before
    assert "Run in earlier/1/summary.json" in (slider_run / "report.html").read_text()
    assert [(slider_run / name).read_text() for name in mine] == ["mine"] * len(mine)


@pytest.mark.parametrize(
    ("command", "name"),
    [("compare", "compare.csv"), ("compare", "report.html"), ("evaluate", "evaluation.json")],
)
def test_the_users_file_is_refused_before_anything_plays(slider_run, monkeypatch, command, name):
    monkeypatch.setattr("wmplan.evaluation.context.Context.play", None)
    (slider_run / name).write_text("mine")
    with pytest.raises(wmplan.InputError, match=f"{name} .* would be overwritten"):
        getattr(wmplan, command)(slider_run, out=slider_run)
    assert (slider_run / name).read_text() == "mine"


@pytest.mark.parametrize("command", [wmplan.compare, wmplan.evaluate])
def test_a_result_does_not_go_to_the_folder_of_another_run(slider_run, tmp_path, command):
    other = shutil.copytree(slider_run, tmp_path / "other")
    with pytest.raises(wmplan.InputError, match="folder of another run"):
        command(slider_run, out=other)


@pytest.mark.parametrize("name", ["mine.html", "summary.json", "config.toml", "metrics.jsonl"])
def test_a_report_replaces_only_a_report(slider_run, name):
    (slider_run / "mine.html").write_text("<!doctype html>")
    before = (slider_run / name).read_bytes()
    with pytest.raises(wmplan.InputError, match="would be overwritten"):
        write_report([slider_run], slider_run / name)
    assert (slider_run / name).read_bytes() == before

"""Runs that released versions stored must act, score and resume as they did. Never record one again."""

import json

import numpy as np
import pytest
import released_runs
from released_runs import NAMES, RUN, recorded, unpack

import wmplan
from wmplan.core.tables import leaves
from wmplan.report.page import write_report
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_close(now, then, rtol=1e-4):
    """Other processors round differently, by up to about 2e-5 here."""
    now = dict(leaves(now))
    for name, values in leaves(then):
        np.testing.assert_allclose(now[name], values, rtol, atol=1e-5, err_msg=name)


@pytest.mark.trains
@pytest.mark.parametrize("name", NAMES)
def test_it_acts_scores_and_resumes_as_it_did(name):
    unpack(name)
    then = recorded(name)
    resumed = then.pop("resumed", None)
    assert_close(released_runs.measure(), then)
    if resumed:  # an assessed model has no training to resume
        # Updates amplify rounding, and one run's round has 140 of them.
        assert_close(released_runs.resumed(), resumed, rtol=1e-2 if name == "format-1-dreamerv3" else 1e-3)


@pytest.mark.trains
def test_a_run_of_the_first_release_goes_on_to_a_larger_budget():
    unpack("format-1")
    assert "Learning curve" in write_report([RUN]).read_text()
    longer = wmplan.run(RUN / "config.toml", RUN, overrides=["train.env_steps=1050"], quiet=True)
    assert longer["resumed_from_env_steps"] == 1000
    assert longer["env_steps"] == 1050


def test_an_assessed_model_is_recognised_and_assessed_again():
    unpack("outside")
    mean = released_runs.assess()["utility"]["mppi"]["return"]["mean"]
    assert mean == pytest.approx(recorded("outside")["scores"]["return"], rel=1e-4)


def test_one_tensor_that_is_wrong_by_a_hundredth_is_noticed():
    unpack("ensemble-offline")
    checkpoints = Checkpoints(RUN / "checkpoints")
    stored = checkpoints.latest()
    kernel = next(name for name in stored.arrays if name.startswith("average-") and "kernel" in name)
    wrong = stored.arrays | {kernel: 1.01 * stored.arrays[kernel]}
    checkpoints.save(checkpoints.steps()[-1] + 1, wrong, stored.record, keep=1)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_close(released_runs.forecast(wmplan.load(RUN)), recorded("ensemble-offline")["forecast"])


def test_a_comparison_is_reported_with_what_it_measured():
    unpack("rssm-contacts")
    comparison = RunFolder(RUN).read_json("compare.json")
    assert {point["row"] for point in comparison["sweep"] + comparison["cost_sweep"]} == {"mppi"}
    assert comparison["sweep"][0]["plans"] is None
    assert comparison["utility"]["mppi"]["ended_early"] is None
    page = write_report([RUN]).read_text()
    assert "Of the 2 agents" in page
    assert "Return against cost" in page
    assert "by earlier rules" in page


def test_a_migrated_result_that_is_saved_and_read_again_stays_the_same():
    unpack("hybrid")
    folder = RunFolder(RUN)
    summary = folder.read_json("summary.json")
    folder.write_json("summary.json", summary)
    assert folder.read_json("summary.json") == summary


def test_a_result_that_cannot_be_migrated_is_called_damaged():
    folder = RunFolder(".")
    folder.write_json("summary.json", {"format": 1, "utility": 3})
    with pytest.raises(wmplan.InputError, match=r"summary\.json is damaged"):
        folder.read_json("summary.json")


def test_a_run_whose_shipped_experiment_has_changed_is_told_how_to_resume():
    unpack("format-1-dreamerv3")
    with pytest.raises(wmplan.InputError, match=r"resume that one with: wmplan run .*config\.toml --out"):
        wmplan.run("dreamerv3", RUN, overrides=["env.id=gym:toys:Slider-v0"], quiet=True)


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("format-1", {"value": "critic"}),
        ("format-1-dreamerv3", {"critic": "value", "replayed_critic": "replayed_value"}),
        ("dreamerv3-interleaved", {}),
    ],
)
def test_logged_losses_take_the_names_of_their_weights_once(name, renamed, tmp_path):
    unpack(name)
    then = json.loads((RUN / "metrics.jsonl").read_text().splitlines()[-1])["loss"]
    loaded = Checkpoints(RUN / "checkpoints").latest()
    saved_again = Checkpoints(tmp_path / "again")
    saved_again.save(1, loaded.arrays, {"logs": loaded.record["logs"]}, keep=1)
    for checkpoint in loaded, saved_again.latest():
        now = checkpoint.record["logs"]["metrics.jsonl"][-1]["loss"]
        assert now == {renamed.get(term, term): value for term, value in then.items()}

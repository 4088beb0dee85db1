"""A run folder of each released format must open whole. Never regenerate these: add a new one."""

import json
import shutil
from pathlib import Path

import pytest

import wmplan
from wmplan.report.page import write_report


@pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda p: p.name
)
def test_it_scores_as_it_did_and_trains_on(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    summary, again = json.loads((run / "summary.json").read_text()), wmplan.evaluate(run, quiet=True)
    then, now = (result["utility"]["cem"]["return"]["mean"] for result in (summary, again))
    assert now == pytest.approx(then, abs=0.1)
    assert again["fidelity"]["rmse"] == pytest.approx(summary["fidelity"]["rmse"], rel=0.3)
    assert "Learning curve" in write_report([run]).read_text()

    longer = wmplan.run(run / "config.toml", run, overrides=["train.env_steps=1050"], quiet=True)
    assert (longer["resumed_from_env_steps"], longer["env_steps"]) == (1000, 1050)

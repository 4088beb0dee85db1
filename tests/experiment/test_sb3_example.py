import csv
import json
import runpy
from pathlib import Path

import pytest

import wmplan


def test_the_example_scores_ppo_as_its_own_loop_does(smoke_run, monkeypatch):
    monkeypatch.setattr("wmplan.experiment.comparison.command.write_report", lambda *_, **__: None)  # slow
    example = Path(__file__).parents[2] / "docs" / "examples" / "sb3_policy.py"
    assert len(example.read_text().splitlines()) < 40
    ppo = runpy.run_path(str(example))["main"](smoke_run, 64)
    assert list(json.loads((smoke_run / "compare.json").read_text())["utility"]) == ["cem", "random", "ppo"]
    *_, row = csv.DictReader((smoke_run / "compare.csv").read_text().splitlines())
    env, total, done = wmplan.make_env("pillars"), 0.0, False
    obs, _ = env.reset(seed=int(row["seed"]))
    while not done:
        obs, reward, terminated, truncated, _ = env.step(ppo.predict(obs, deterministic=True)[0])
        total, done = total + reward, terminated or truncated
    assert total != 0
    assert float(row["return"]) == pytest.approx(total, rel=1e-4)

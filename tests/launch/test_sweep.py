import json
import shutil
import threading
import time

import psutil
import pytest
import toys

import wmplan
from wmplan.config.loading import load_config
from wmplan.experiment import assembly
from wmplan.experiment.run import run_together
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder


def test_a_killed_run_fails_alone_and_the_same_command_resumes_it(
    slider_run, slider_toml, start_cli, tmp_path
):
    out = tmp_path / "a sweep"
    shutil.copytree(slider_run, out / "runs" / "seed0")
    finished = (out / "runs" / "seed0" / "summary.json").read_bytes()
    process = start_cli("sweep", slider_toml, "--out", out, "--seeds", "0,1", "--json")
    while not Checkpoints(out / "runs" / "seed1" / "checkpoints").steps():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    (worker,) = psutil.Process(process.pid).children()
    worker.suspend()
    seen = wmplan.sweep(slider_toml, out, "0,1,2", status_only=True)
    assert [run["state"] for run in seen["runs"]] == ["done", "running", "waiting"]
    worker.kill()
    stdout, stderr = process.communicate()
    result = json.loads(stdout)
    assert (process.returncode, result["done"], result["failed"]) == (1, 1, 1)
    assert "Traceback" not in stderr
    assert "seed1 failed and is in no mean" in (out / "report.html").read_text()

    result = wmplan.sweep(slider_toml, out, [0, 1], quiet=True)
    assert (result["done"], result["failed"]) == (2, 0)
    assert RunFolder(result["runs"][1]["folder"]).read_json("summary.json")["resumed_from_env_steps"] > 0
    assert (out / "runs" / "seed0" / "summary.json").read_bytes() == finished
    page = (out / "report.html").read_text()
    assert "2 runs" in page
    assert "failed" not in page

    for change in "eval.episodes=21", "eval.pairs=21", "shift.episodes=7":
        assert wmplan.sweep(slider_toml, out, [0, 1], overrides=[change], status_only=True)["waiting"] == 2
    with pytest.raises(wmplan.InputError, match=r"train\.batch was 16"):
        wmplan.sweep(slider_toml, out, [0, 1], overrides=["train.batch=8"])


def test_a_finished_run_is_not_skipped_if_its_env_has_changed(slider_run, slider_toml, tmp_path, monkeypatch):
    shutil.copytree(slider_run, tmp_path / "sweep/runs/seed0")
    step = toys.Slider.step
    monkeypatch.setattr(toys.Slider, "step", lambda self, action: step(self, action / 2))
    with pytest.raises(wmplan.InputError, match="has changed"):
        wmplan.sweep(slider_toml, tmp_path / "sweep", [0])


def test_seeds_in_one_program_each_learn_and_one_may_fail(slider_run, slider_toml, tmp_path):
    runs = [
        (assembly.resolve(load_config(slider_toml, seed=seed)), RunFolder(tmp_path / str(seed)).created())
        for seed in range(3)
    ]
    (tmp_path / "1" / "summary.json").write_text("someone else's")
    errors = {folder.path.name: error for folder, error in run_together(runs, threading.Event())}
    assert errors["0"] is errors["2"] is None
    assert "no config.toml" in str(errors["1"])
    returns = [runs[i][1].read_json("summary.json")["utility"]["cem"]["return"]["mean"] for i in (0, 2)]
    assert min(returns) > -2.5
    assert returns[0] != returns[1]
    # Rounding differs under vmap, and training magnifies it, so only the first losses are compared.
    together, alone = (
        folder.read_lines("metrics.jsonl")[1] for folder in (runs[0][1], RunFolder(slider_run))
    )
    assert together["loss"] == pytest.approx(alone["loss"], rel=0.02, abs=1e-4)

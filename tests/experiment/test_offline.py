import numpy as np
import pandas as pd
import pytest

import wmplan
from wmplan.experiment.stored import open_run
from wmplan.report.page import report


def test_it_learns_to_act_from_a_dataset_alone(slider_run, slider_toml, tmp_path):
    """Random actions return about -12 here, and a perfect agent about -1."""
    wmplan.export(slider_run, tmp_path / "data")
    settings = {"data": {"source": str(tmp_path / "data"), "updates": 500}}
    summary = wmplan.run(slider_toml, tmp_path / "run", overrides=settings, quiet=True)
    assert summary["env_steps"] == 0
    assert summary["utility"]["cem"]["return"]["mean"] > -3
    assert summary["fidelity"]["rmse"][-1] < summary["fidelity"]["persistence_rmse"][-1] / 2
    assert len(report([tmp_path / "run", slider_run], tmp_path / "both.html")["scores"]) >= 2


def test_a_log_without_an_env_has_no_utility_and_resumes(slider_toml, tmp_path):
    log = pd.DataFrame(
        {"time_s": range(400), "<i>wave": np.sin(np.arange(400) / 3) + 9 * (np.arange(400) >= 320)}
    )
    log.to_csv(tmp_path / "log.csv", index=False)

    def run(out, updates):
        settings = {"env.id": "", "data": {"source": str(tmp_path / "log.csv"), "updates": updates}}
        return wmplan.run(slider_toml, tmp_path / out, overrides=settings, quiet=True)

    summary = run("a", 30)
    assert summary["utility"]["cem"]["return"] is None
    assert summary["channels"] == ["<i>wave"]
    assert abs(open_run(tmp_path / "a").moments.obs.mean[0]) < 0.1  # the held-out rows are 9 higher
    page = (tmp_path / "a/report.html").read_text()
    assert "Not measured: the run has no env" in page
    assert "<i>" not in page
    assert "unfinished" not in page
    again = wmplan.evaluate(tmp_path / "a", "fidelity,utility,roles,video,shift", quiet=True)
    assert again["fidelity"] == summary["fidelity"]
    assert "not_applicable" in again["roles"]
    assert run("a", 80)["fidelity"] == run("b", 80)["fidelity"] != summary["fidelity"]
    with pytest.raises(wmplan.InputError, match="needs an env"):
        wmplan.compare(tmp_path / "a")
    log[1:].to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(wmplan.InputError, match="other data"):
        run("a", 100)


def test_offline_asks_for_its_dataset(tmp_path):
    with pytest.raises(wmplan.InputError, match=r"data\.source=PATH"):
        wmplan.run("offline", tmp_path, overrides=["env.id=pillars"])

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wmplan
from wmplan.monitoring import plants
from wmplan.monitoring.fitting import fit
from wmplan.monitoring.series import Averages, Columns, Series

RELEASED = Path(__file__).parents[1] / "runs/released/format-2-monitor"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("wmplan.monitoring.command.write_report", lambda folders: "")


def run(log, out, **options):
    return wmplan.monitor(log, label="fault", out=out, quiet=True, **options)


def write_tank(path, rows=1200):
    """The level is twice the command, and reads 1 too high from row 900 on. The columns are not sorted."""
    rng = np.random.default_rng(0)
    time = np.arange(rows)
    command = np.repeat(rng.uniform(0, 10, rows // 10), 10)
    fault = time >= 900
    level = 100 + 2 * command + fault + rng.normal(0, 0.1, rows)
    columns = {"time": time, "level": level, "fixed": 7.0, "command": command, "fault": 1 * fault}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


class Tank:
    context = 3
    gain = 2

    def predict(self, obs, actions, plans):
        assert obs.shape[1:] == (3, 2)
        assert obs.dtype == np.float32
        assert obs[..., 0].min() > 90
        return {"obs": np.concatenate([100 + self.gain * plans, 7 + 0 * plans], -1)}


class Persistence:
    def predict(self, obs, actions, plans):
        return {"obs": np.broadcast_to(obs[:, None, -1:], (*plans.shape[:3], obs.shape[2]))}


@pytest.mark.parametrize("name", plants.PLANTS)
def test_only_the_model_finds_faults_that_stay_within_range(tmp_path, name):
    result = wmplan.monitor(simulated=name, out=tmp_path, seed=7, quiet=True)
    own, raw = result["lead_time"], result["baselines"]["no_model"]["lead_time"]
    assert own["detected"] >= 0.9 * own["faults"]
    assert 24 * own["false_alarms_per_hour"] <= 1
    assert raw["detected"] <= 0.25 * raw["faults"]
    assert result["worth"]["adds"]


def test_a_saved_cycle_keeps_its_phase_and_later_rows_change_nothing(tmp_path):
    wmplan.monitor(simulated="cycles", out=tmp_path, save=tmp_path / "m.json", quiet=True)
    log = pd.read_csv(tmp_path / "cycles.csv")
    scores = pd.read_csv(tmp_path / "cycles.rows.csv")["score"]
    log[plants.TRAIN_ROWS : 9000].to_csv(tmp_path / "b.csv", index=False)
    run(tmp_path / "b.csv", tmp_path, load=tmp_path / "m.json")
    assert pd.read_csv(tmp_path / "b.rows.csv")["score"].equals(scores[: 9000 - plants.TRAIN_ROWS])
    with pytest.raises(wmplan.InputError, match="follows a cycle"):
        run(tmp_path / "b.csv", tmp_path, load=tmp_path / "m.json", time="none", ignore="time")


def test_another_period_in_a_log_without_times(tmp_path):
    time = np.arange(1500)
    x = 5 * np.sin(time * 2 * np.pi / 37) + np.random.default_rng(0).normal(0, 0.2, 1500)
    pd.DataFrame({"x": x + (time >= 1200), "fault": 1 * (time >= 1200)}).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert run(tmp_path / "a.csv", tmp_path, period="37rows")["f1"] > 0.95


def test_channels_that_drift_apart_from_each_other_are_not_related():
    walks = np.random.default_rng(0).normal(size=(400, 12)).cumsum(0)
    rows = Series(walks, walks[:, :0], np.arange(400) == 0, np.ones(walks.shape, bool), np.arange(400.0))
    assert fit(Columns(list("abcdefghijkl"), [], 1.0), rows).describe() == {}


def test_a_level_that_later_drifts_far_is_forecast_as_well_as_by_persistence():
    rng = np.random.default_rng(0)
    time = np.arange(800.0)
    obs = (
        rng.normal(size=(800, 8)) + 0.3 * rng.normal(size=(800, 8)).cumsum(0) + 0.1 * time.clip(400)[:, None]
    )
    rows = Series(obs, obs[:, :0], time == 0, np.ones(obs.shape, bool), time)
    monitor = fit(Columns(list("abcdefgh"), [], 1.0), rows.part(0, 400))
    errors = monitor.forecast_errors(monitor.standardised(rows), time >= 400, 10)
    assert errors["mase"][9] < 1.15 * errors["persistence_mase"][9]


def test_moving_averages_start_again_with_each_segment():
    values = np.array([4.0, 0, 0, 8, 2, 2])
    first = np.array([1, 0, 0, 1, 0, 0]) > 0
    assert Averages(first, (0.5,)).before(values, 0.5).tolist() == [4, 4, 2, 8, 8, 5]
    assert Averages(first, (0.5,)).mean_before(values, 0.5) == pytest.approx([4, 4, 4 / 3, 8, 8, 4])


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 0.45]), st.sampled_from([0, 0.02, 0.3]))
def test_gaps_empty_cells_and_exact_copies_give_finite_scores(seed, empty, gaps):
    rng = np.random.default_rng(seed)
    command = np.repeat(rng.integers(3, size=30), 10) * 1.0
    obs = np.c_[command * 1e9, command, rng.integers(2, size=300), rng.normal(size=300).cumsum()]
    known = rng.random(obs.shape) >= empty
    first = np.r_[True, rng.random(299) < gaps]
    known[55:, 3] &= seed % 2 > 0
    rows = Series(obs, command[:, None], first, known, 3600.0 * np.arange(300))
    monitor = fit(Columns(list("abcd"), ["u"], 3600.0), rows.part(0, 200))
    _, surprise, alarms = monitor.watch(rows, 200)
    assert np.isfinite(surprise).all()
    assert np.isfinite(alarms["world_model"].score).all()


def test_a_model_of_ones_own_is_compared_in_its_own_units(tmp_path):
    log = write_tank(tmp_path / "a.csv")
    result = run(log, tmp_path, actions="command", model=[Tank(), "default", Persistence])
    own, default, last = result["models"].values()
    assert own["f1"] > 0.99
    assert default["f1"] > 0.99
    assert last["f1"] < 0.1
    assert result["worth"]["adds"]
    assert own["fidelity"]["mase"][0] == pytest.approx(default["fidelity"]["mase"][0], rel=0.05)
    assert last["fidelity"]["mase"] == pytest.approx(last["fidelity"]["persistence_mase"], rel=1e-3)
    assert own["fidelity"]["crps"][9] < last["fidelity"]["crps"][9] / 10


def test_a_saved_monitor_never_chooses_the_code_and_notices_a_changed_model(tmp_path):
    log = write_tank(tmp_path / "a.csv")
    saved = tmp_path / "m.json"
    model = Tank()
    fitted = run(log, tmp_path, actions="command", model=model, save=saved)
    with pytest.raises(wmplan.InputError, match="Name that in --model"):
        run(log, tmp_path, load=saved)
    again = run(log, tmp_path, load=saved, model=model, train_rows=400)
    assert again["tp"] == fitted["tp"]
    assert "forecasts otherwise" not in str(again["warnings"])
    model.gain = 3
    assert "forecasts otherwise" in run(log, tmp_path, load=saved, model=model)["warnings"][-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda x: x[:, 0], "It must be"), (lambda x: x * np.nan, "NaN"), (lambda x: 1 / 0, "Zero")],
)
def test_a_model_that_breaks_the_contract_gets_one_message(tmp_path, change, message):
    class Broken(Persistence):
        def predict(self, *arguments):
            return {"obs": change(super().predict(*arguments)["obs"])}

    with pytest.raises(wmplan.InputError, match=message):
        run(write_tank(tmp_path / "a.csv"), tmp_path, model=Broken)


def test_a_world_model_is_trained_on_the_log_and_saved(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs/examples")
    log = write_tank(tmp_path / "a.csv")
    options = {"model": "my_model:Linear", "train_rows": 600}
    result = run(log, tmp_path, actions="command", save=tmp_path / "m.json", **options)
    assert result["fidelity"]["mase"][9] < result["fidelity"]["persistence_mase"][9] / 3
    assert run(log, tmp_path, load=tmp_path / "m.json", **options)["fidelity"] == result["fidelity"]


def test_chronos_forecasts_a_cycle_without_training(tmp_path):
    time = np.arange(600)
    x = (
        50
        + 5 * np.sin(time * 2 * np.pi / 24)
        + np.random.default_rng(0).normal(0, 0.2, 600)
        + 6 * (time >= 500)
    )
    pd.DataFrame({"x": x, "fault": 1 * (time >= 500)}).to_csv(tmp_path / "a.csv", index=False)
    try:
        result = run(tmp_path / "a.csv", tmp_path, model="chronos", train_rows=300)
    except wmplan.InputError as error:
        if "Cannot load" not in str(error) or os.environ.get("WMPLAN_NEEDS_HUB"):
            raise
        pytest.skip(str(error))
    assert result["fidelity"]["mase"][9] < result["fidelity"]["persistence_mase"][9] / 5
    assert result["lead_time"]["detected"] == 1


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_monitor_gives_the_same_alarms(tmp_path, version):
    """Never regenerate these files: for a new format, add a folder."""
    stored = RELEASED.with_name(f"format-{version}-monitor")
    result = run(stored / "log.csv", tmp_path, load=stored / "monitor.json")
    assert ("raises no alarm" in str(result["warnings"])) == (version == 2)
    now, then = (pd.read_csv(folder / "log.rows.csv") for folder in (tmp_path, stored))
    pd.testing.assert_frame_equal(now, then, rtol=1e-3, atol=1e-3)
    assert then["alarm"].any()


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["structural"]["channels"].pop(),
        lambda saved: saved["arrays"]["mean"].pop(),
        lambda saved: saved["structural"]["channels"][0]["level"]["terms"][0]["input"].update(columns=[99]),
        lambda saved: saved.update(format=3),  # which needs the limits for stalled sensors
        lambda saved: saved.update(format=4),
    ],
)
def test_a_damaged_or_newer_monitor_is_refused(tmp_path, damage):
    damage(saved := json.loads((RELEASED / "monitor.json").read_text()))
    (tmp_path / "m.json").write_text(json.dumps(saved))
    with pytest.raises(wmplan.InputError, match=r"damaged|format 4"):
        run(RELEASED / "log.csv", tmp_path, load=tmp_path / "m.json")

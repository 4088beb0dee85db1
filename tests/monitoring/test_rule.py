"""The alarm rule and its budget, on noise whose faults are known."""

import numpy as np
import pandas as pd
import pytest

import wmplan
from wmplan.monitoring.alarms import raise_alarms
from wmplan.monitoring.budget import Budget, Count, within
from wmplan.monitoring.calibration import calibrate
from wmplan.monitoring.series import Residuals

ROWS = 8400
TRAIN = 400
T = np.arange(ROWS)


def residuals(values):
    return Residuals(np.float32(values).reshape(len(values), 1, -1), np.arange(len(values)) == 0)


def alarms(added, seed=0):
    values = np.random.default_rng(seed).normal(size=ROWS) + added
    on = raise_alarms(calibrate(residuals(values[:TRAIN]), 1), residuals(values[TRAIN:])).on
    return np.r_[np.zeros(TRAIN, bool), on]


@pytest.mark.parametrize("seed", range(3))
def test_slow_drift_is_followed_and_a_lasting_fault_is_not(seed):
    drift = 10 * T / ROWS
    assert alarms(drift, seed).mean() < 0.01
    assert alarms(3 * (T >= 1000), seed)[1020:].all()
    during = (T >= 3000) & (T < 4000)
    on = alarms(drift + 6 * during, seed)
    assert on[3010:4000].all()
    assert not on[4100:].any()


def test_one_wild_value_raises_one_short_alarm():
    assert np.flatnonzero(alarms(1e6 * (T == 1000))).tolist()[0] == 1000
    assert alarms(1e6 * (T == 1000)).sum() < 20


@pytest.mark.parametrize("text", ["1/1000rows", "0.2 per 1000 rows", "2%"])
@pytest.mark.parametrize("freedom", [4, 100])
def test_a_budget_is_kept_on_new_rows_and_is_not_wasted(text, freedom):
    values = np.random.default_rng(0).standard_t(freedom, (60_000, 2))
    budget = Budget.parse(text)
    fitted, _ = within(budget, residuals(values[:20_000]), None)
    on = raise_alarms(fitted, residuals(values[20_000:])).on
    assert (
        budget.allowed / 12 < budget.rate(Count.of(on, np.ones(len(on), bool), None)) <= 1.25 * budget.allowed
    )


def test_an_alarm_that_outlasts_its_fault_is_not_false():
    on = np.array([0, 1, 1, 0, 1, 1, 1, 0]) > 0
    healthy = np.array([1, 1, 1, 1, 0, 0, 1, 1]) > 0
    assert Count.of(on, healthy, 60) == Count(alarms=1, alarm_rows=2, rows=6, seconds=360)
    assert Budget.parse("3/h").rate(Count(1, 2, 6, 360)) == 10


def test_without_labels_the_baseline_and_the_budget_are_still_reported(tmp_path):
    noise = np.random.default_rng(0).normal(size=900)
    pd.DataFrame({"time": T[:900], "x": noise}).to_csv(log := tmp_path / "a.csv", index=False)
    result = wmplan.monitor(log, out=tmp_path, false_alarms="1/day", save=tmp_path / "m.json", quiet=True)
    assert result["baselines"]["no_model"]["alarm_rows"] == 0
    assert result["worth"]["adds"] is False
    assert result["budget"]["achieved"] == 0
    assert any("extrapolate" in text for text in result["warnings"])
    page = (tmp_path / "report.html").read_text()
    assert "The model adds nothing" in page
    assert "no model, same rule" in page
    assert "1 per day" in page
    assert wmplan.monitor(log, load=tmp_path / "m.json", out=tmp_path, quiet=True)["budget"]["allowed"] == 1

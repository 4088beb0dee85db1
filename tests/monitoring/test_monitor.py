import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app
from wmplan.monitoring.fitting import fit
from wmplan.monitoring.series import Columns, Series

NAMES = ["<b>flow</b>", "=cmd|heat"]
RELEASED = Path(__file__).parents[1] / "runs/released/format-1-monitor"


def table(rows=900, fault=700):
    """A steady channel, and a drifting one that climbs from the row `fault` on."""
    noise = np.random.default_rng(0).normal(size=(2, rows))
    later = np.arange(rows) >= fault
    columns = dict(zip(NAMES, (5 + noise[0], np.cumsum(noise[1] + 6 * later)), strict=True))
    return pd.DataFrame(
        {"time": pd.date_range("2024-01-01", periods=rows, freq="s"), **columns, "bad": 1 * later}
    )


def series(values, first=()):
    starts = np.isin(np.arange(len(values)), [0, *first])
    return Series(values, values[:, :0], starts, np.ones(values.shape, bool), np.arange(len(values)))


@pytest.fixture(scope="module")
def fitted():
    return fit(Columns(NAMES, [], 1.0), series(table()[NAMES].to_numpy()[:400]))


def scores(monitor, values, first=()):
    _, surprise, alarms = monitor.watch(series(values, first), 0, with_curve=True)
    return np.column_stack([surprise, *(x for found in alarms.values() for x in (found.score, found.raised))])


@given(st.integers(1, 1199), st.floats(-1e9, 1e9), st.integers(0, 50))
def test_later_rows_cannot_change_an_earlier_score(fitted, cut, value, length):
    values = table(1200)[NAMES].to_numpy()
    changed = np.r_[values[:cut], np.full((length, 2), value)]
    np.testing.assert_array_equal(scores(fitted, changed)[:cut], scores(fitted, values)[:cut])


def test_no_window_crosses_a_gap(fitted):
    values = table(fault=900)[NAMES].to_numpy(copy=True)
    values[500:, 1] += 300
    assert scores(fitted, values)[500, 2] > 1 > scores(fitted, values, [500])[:, 2].max()


def test_a_fault_stays_in_alarm_across_a_gap(fitted):
    values = table(fault=900)[NAMES].to_numpy(copy=True)
    values[500:, 1] += 300
    assert fitted.watch(series(values, [600]), 400).own.on[100:].all()


def test_a_sensor_that_gets_noisy_raises_an_alarm(fitted):
    values = table(fault=900)[NAMES].to_numpy(copy=True)
    values[600:, 0] += 5 * (-1) ** np.arange(300)  # its sums stay small
    assert scores(fitted, values)[620:, 2].min() > 1


def test_it_names_the_channel_uses_no_later_label_and_can_be_saved(tmp_path):
    log = table()
    log.to_csv(tmp_path / "a.csv", index=False)
    flags = f"--train-rows 400 --label BAD --out {tmp_path}/a --save {tmp_path}/m.json --json"
    result = json.loads(CliRunner().invoke(app, ["monitor", f"{tmp_path}/a.csv", *flags.split()]).stdout)
    assert (result["rows"], result["fp"]) == (500, 0)
    assert result["f1"] > 0.97
    assert -10 < result["lead_time"]["median_lead"] <= 0
    assert result["lead_time"]["false_alarms_per_hour"] == 0
    assert result["baselines"]["always_alarm"]["f1"] == 2 * 200 / (2 * 200 + 300)
    assert result["fidelity"]["mase"][0] < result["fidelity"]["persistence_mase"][0]
    assert result["files"][0]["alarms"][0]["channels"] == [NAMES[1]]
    rows = pd.read_csv(tmp_path / "a/a.rows.csv")
    page = (tmp_path / "a/report.html").read_text()
    assert rows["channels"].iloc[-1] == f"'{NAMES[1]}"
    assert rows["row"][0] == 402
    assert NAMES[0] not in page

    log.assign(bad=(1 - log["bad"]) * (log.index >= 400)).iloc[::-1, ::-1].to_parquet(tmp_path / "b.parquet")
    flipped = wmplan.monitor(tmp_path / "b.parquet", 400, "bad", out=tmp_path / "b", quiet=True)
    assert flipped["fp"] == result["tp"]

    log[400:].to_csv(tmp_path / "c.csv", index=False)
    again = wmplan.monitor(tmp_path / "c.csv", load=tmp_path / "m.json", out=tmp_path / "c", quiet=True)
    assert again["f1"] is None
    assert pd.read_csv(tmp_path / "c/c.rows.csv")["score"].equals(rows["score"])
    log[::5].to_csv(tmp_path / "c.csv", index=False)
    with pytest.raises(wmplan.InputError, match="5 s apart"):
        wmplan.monitor(tmp_path / "c.csv", load=tmp_path / "m.json", out=tmp_path / "c")


def test_a_marker_in_the_training_rows_is_named_and_can_be_declared(tmp_path):
    log = table()
    log.loc[[50, 120, 300], NAMES[1]] = -9999
    log.to_csv(path := tmp_path / "a.csv.gz", index=False, sep="~")

    def run(flags=""):
        command = (
            f"monitor {path} --train-rows 400 --label bad --out {tmp_path}/a --separator ~ --json {flags}"
        )
        return json.loads(CliRunner().invoke(app, command.split()).stdout)

    assert any("--missing=-9999" in warning for warning in run()["warnings"])
    assert run("--missing -9999 --missing ERR")["f1"] > 0.97


def test_the_motor_is_caught_early_and_its_twins_told_apart(tmp_path):
    result = wmplan.monitor(simulated=True, out=tmp_path, seed=3, quiet=True)
    assert result["lead_time"]["median_lead"] > 300
    assert result["lead_time"]["healthy_rows_in_alarm"] < 0.05
    assert all(kind["abs_auroc"] > 0.9 for kind in result["plausibility"].values())
    assert result["digital_twin"]["rmse"][19] < result["digital_twin"]["persistence_rmse"][19] / 3


def test_a_monitor_that_the_first_release_saved_gives_the_same_alarms(tmp_path):
    """Never regenerate these files: for a new format, add a folder."""
    result = wmplan.monitor(RELEASED / "log.csv", load=RELEASED / "monitor.json", out=tmp_path, quiet=True)
    assert [(a["row"], a["rows"], a["channels"]) for a in result["files"][0]["alarms"]] == [
        (47, 35, ["heat"])
    ]
    now, then = (pd.read_csv(folder / "log.rows.csv") for folder in (tmp_path, RELEASED))
    pd.testing.assert_frame_equal(now, then, rtol=1e-4, atol=1e-4)
    assert result["baselines"]["no_model"]["alarm_rows"] == 28
    assert result["fidelity"]["mase"][9] == pytest.approx(19.956, rel=1e-3)
    assert result["fidelity"]["crps"][9] == pytest.approx(3.6137, rel=1e-3)
    assert "format 1" in result["warnings"][-1]


@pytest.mark.parametrize("damage", [{"arrays": [1]}, {"arrays": {}}, {"channels": 2}, {"channels": ["flow"]}])
def test_a_damaged_monitor_of_the_first_release_is_refused(tmp_path, damage):
    saved = json.loads((RELEASED / "monitor.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(saved | damage))
    with pytest.raises(wmplan.InputError, match="damaged"):
        wmplan.monitor(RELEASED / "log.csv", load=tmp_path / "m.json", out=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "bda"}, "a.csv: Unknown column 'bda'"),
        ({"label": NAMES[0]}, "row 2: a label is 1 for a fault or 0"),
        ({"train_rows": 50}, "a.csv: too few rows"),
        ({"train_rows": 900}, "a.csv: too few rows"),
        ({"repeated_times": "mean"}, "repeated_times"),
        ({"load": __file__}, "damaged"),
        ({"model": "chronoss"}, "Did you mean 'chronos'"),
        ({"model": "json:dumps"}, "needs the arguments obj"),
        ({"false_alarms": "2"}, "and its unit"),
        ({"false_alarms": "0/day"}, "above 0"),
        ({"false_alarms": "1/day", "time": "none", "ignore": "time"}, "it has no times"),
        ({"period": "1h"}, "two periods"),
        ({"period": "often"}, "--period cannot be"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, message):
    table().to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(wmplan.InputError, match=message):
        wmplan.monitor(tmp_path / "a.csv", out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not os.environ.get("WMPLAN_SKAB"), reason="WMPLAN_SKAB names no copy of SKAB's data")
def test_on_skab(tmp_path):
    files = sorted(Path(os.environ["WMPLAN_SKAB"]).glob("valve?/*.csv"))
    result = wmplan.monitor(files, 400, "anomaly", "changepoint", out=tmp_path, quiet=True)
    assert [result["baselines"]["hotelling_t2"][k] for k in ("tp", "fp", "fn", "tn")] == [
        4010,
        1276,
        3816,
        5370,
    ]
    assert result["f1"] >= 0.88
    assert result["false_alarm_rate"] <= 0.03
    others = sorted(files[0].parents[1].glob("other/*.csv"))
    held_out = wmplan.monitor(others, 400, "anomaly", "changepoint", out=tmp_path / "other", quiet=True)
    assert held_out["f1"] == pytest.approx(0.734, abs=0.01)
    assert held_out["false_alarm_rate"] == pytest.approx(0.311, abs=0.01)
    healthy = wmplan.monitor(files[0].parents[1] / "anomaly-free/anomaly-free.csv", 400, out=tmp_path)
    assert healthy["alarm_rows"] <= 0.05 * healthy["rows"]

"""A sensor that freezes or goes empty alarms, and one that normally pauses does not."""

import numpy as np
import pandas as pd
import pytest

import wmplan
from wmplan.monitoring.series import Series
from wmplan.monitoring.stalls import find_stalls, fit_limits

ROWS = 6000
TRAIN = 600
T = np.arange(ROWS)
STALL = slice(3010, 3310)


def held(values, renewed):
    return values[np.maximum.accumulate(T * renewed)]


def noise(rng, spread=1.0):
    return rng.normal(0, spread, ROWS)


NOISY = {
    "plain": lambda rng: 5 + noise(rng),
    "large": lambda rng: 1e8 + noise(rng),
    "rounded": lambda rng: noise(rng).round(),
    "drifting": lambda rng: noise(rng).cumsum(),
    "renewed every 20 rows": lambda rng: held(noise(rng), T % 20 == 0),
    "in every tenth row": lambda rng: np.where(T % 10 == 9, noise(rng), np.nan),
    "with dropouts": lambda rng: np.where(T % 500 < 440, noise(rng), np.nan),
    "off at times": lambda rng: (5 + noise(rng)) * ((T < 300) | ((T > 2000) & (T < 4000))),
}
PAUSING = {
    "set point": lambda rng: held(noise(rng), rng.random(ROWS) < 1 / 100),
    "busy set point": lambda rng: held(noise(rng), rng.random(ROWS) < 1 / 15),
    "switch": lambda rng: held(noise(rng) > 0, rng.random(ROWS) < np.where(T < TRAIN, 0.2, 0.002)) * 1.0,
    "slow and rounded": lambda rng: (30 * np.sin(T / 1000) + noise(rng, 0.1)).round() / 10,
    "flickering last digit": lambda rng: (0.5 + T / ROWS + noise(rng, 0.1)).round(),
    "saturating": lambda rng: np.minimum(noise(rng) + 6 * (T % 3000 > 500), 2),
    "reported at random": lambda rng: np.where(rng.random(ROWS) < 1 / 11, noise(rng), np.nan),
}


def stalled_rows(values):
    obs = values[:, None]
    series = Series(obs, obs[:, :0], T == 0, ~np.isnan(obs), T)
    limits = fit_limits(series.part(0, TRAIN), 0)
    return TRAIN + np.flatnonzero(find_stalls([limits], series.part(TRAIN)).on)


@pytest.mark.parametrize("name", NOISY | PAUSING)
def test_a_healthy_sensor_never_stalls(name):
    for seed in range(20):
        assert stalled_rows((NOISY | PAUSING)[name](np.random.default_rng(seed))).tolist() == []


@pytest.mark.parametrize("name", NOISY)
@pytest.mark.parametrize("empty", [False, True])
def test_a_noisy_sensor_is_in_alarm_until_it_reads_again(name, empty):
    values = NOISY[name](np.random.default_rng(0))
    values[STALL] = np.nan if empty else values[STALL.start - 1]
    rows = stalled_rows(values)
    assert rows[0] > STALL.start
    assert STALL.stop - 1 <= rows[-1] < STALL.stop + 10


def test_a_set_point_may_stand_still_but_not_go_empty():
    values = PAUSING["set point"](np.random.default_rng(0))
    values[STALL] = np.nan
    assert stalled_rows(values).tolist() == list(range(STALL.start + 50, STALL.stop))


def test_the_alarm_names_the_sensor_and_a_saved_monitor_raises_it_too(tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.monitoring.command.write_report", lambda folders: "")
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 2)), columns=["flow", "heat"])
    log.insert(0, "time_s", log.index)
    log.loc[500:799, "flow"] = 0.1
    log.loc[850:1149, "heat"] = np.nan

    def alarms(rows, **options):
        rows.to_csv(tmp_path / "a.csv", index=False)
        result = wmplan.monitor(tmp_path / "a.csv", out=tmp_path / "out", quiet=True, **options)
        assert result["baselines"]["no_model"]["alarm_rows"] == result["alarm_rows"]
        return [(alarm["time"], alarm["rows"], alarm["channels"]) for alarm in result["files"][0]["alarms"]]

    assert alarms(log, save=tmp_path / "m.json") == [(551, 249, ["flow"]), (900, 250, ["heat"])]
    assert alarms(log[850:1150], load=tmp_path / "m.json") == [(900, 250, ["heat"])]

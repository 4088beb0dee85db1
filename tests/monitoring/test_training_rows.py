"""Training rows that are labelled faulty are left out."""

import numpy as np
import pandas as pd
import pytest

import wmplan

T = np.arange(1200)
EARLY = (T >= 100) & (T < 220)
LATE = (T >= 800) & (T < 1000)
NOISE = np.random.default_rng(0).normal(size=1200)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.monitoring.command.write_report", lambda folders: "")

    def monitor(values, faulty, **options):
        log = pd.DataFrame({"time_s": T, "x": values, "count": T, "fault": 1 * faulty})
        log.to_csv(tmp_path / "a.csv", index=False)
        return wmplan.monitor(tmp_path / "a.csv", 500, "fault", out=tmp_path / "out", quiet=True, **options)

    return monitor


def test_a_fault_that_the_training_rows_hold_too_is_found(run):
    result = run(NOISE + 8 * (EARLY | LATE), EARLY | LATE)
    assert result["fn"] < 5
    assert result["fp"] < 50
    assert result["files"][0]["channels"] == ["x"]


def test_nothing_that_is_learned_depends_on_a_faulty_row(run, tmp_path):
    values = np.where(T == 220, np.nan, NOISE)  # an empty cell must not take a faulty value either
    run(values + 8 * EARLY, EARLY | LATE, save=tmp_path / "offset.json")
    run(np.where(EARLY, -50, values), EARLY | LATE, save=tmp_path / "frozen.json")
    assert (tmp_path / "offset.json").read_bytes() == (tmp_path / "frozen.json").read_bytes()


def test_a_fault_that_outlasts_the_training_rows_is_not_a_drifting_channels_new_level(run):
    faulty = (T >= 450) & (T < 600)
    result = run(NOISE.cumsum() + 300 * faulty, faulty)
    assert result["tp"] == 100
    assert result["fp"] < 60


def test_too_few_healthy_rows_are_refused(run):
    with pytest.raises(wmplan.InputError, match="450 of its 500 training rows are labelled faulty"):
        run(NOISE, T < 450)

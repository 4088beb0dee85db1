"""Large readings are not markers, and day numbers are never read as seconds."""

import numpy as np
import pandas as pd
import pytest

from wmplan.core.errors import InputError
from wmplan.data.logs.log import read_log
from wmplan.data.logs.missing import likely_markers
from wmplan.data.logs.options import LogOptions

NOISE = np.random.default_rng(0).normal(size=900)


@pytest.mark.parametrize("level", [1e4, 32768, 1e6, 2.0**31, 1e8, -1e8, 1e9, 1e10])
@pytest.mark.parametrize("noise", [NOISE, NOISE / 1000, NOISE.round()], ids=["wide", "narrow", "whole"])
def test_readings_around_a_common_marker_are_readings(level, noise):
    assert likely_markers(level + noise) == []
    assert likely_markers(np.r_[level + noise, np.zeros(900), np.ones(900)]) == []


@pytest.mark.parametrize("values", [[1e8], [1e4], [0, 1, 1e8], [32767, 32768]])
def test_round_set_points_and_a_flickering_last_digit_are_readings(values):
    assert likely_markers(np.array(values, float)) == []


@pytest.mark.parametrize("marker", [-9999, 99999999, float(np.float32(-999.9)), 2.1474836e9])
def test_a_marker_is_still_found_in_float32_and_beside_large_readings(marker):
    assert likely_markers(np.r_[20 + NOISE, marker]) == [marker]
    assert likely_markers(np.r_[5e8 + NOISE, marker]) == [marker]


def write_times(folder, times):
    pd.DataFrame({"time": times, "x": NOISE[: len(times)]}).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


@pytest.mark.parametrize(
    ("first_day", "step"),
    [(45370.5, 10), (45370.5, 300), (45370, 3600), (45370, 86400), (33000, 450), (739000, 60), (0, 900)],
)
def test_day_numbers_are_refused_until_their_unit_is_given(tmp_path, first_day, step):
    path = write_times(tmp_path, (first_day + np.arange(50) * step / 86400).round(8))
    with pytest.raises(InputError, match="--time-unit to s or d"):
        read_log(path)
    assert read_log(path, LogOptions(time_unit="d")).usual_step(50) == pytest.approx(step, rel=1e-3)


@pytest.mark.parametrize(("first", "step"), [(0, 1), (0, 0.01), (0, 1 / 30), (1.7e9, 300), (43200, 3600)])
def test_other_numbers_are_seconds(tmp_path, first, step):
    log = read_log(write_times(tmp_path, first + np.arange(50) * step))
    assert log.usual_step(50) == pytest.approx(step)


def test_a_dataset_needs_no_unit(tmp_path):
    log = read_log(write_times(tmp_path, [45370, 45371, 45372, 45400]), prefix="data.")
    assert log.starts(log.usual_step(4)).tolist() == [True, False, False, True]

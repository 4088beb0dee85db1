"""The monitor changes no file that it did not write, and keeps its earlier results."""

import json

import numpy as np
import pandas as pd
import pytest

import wmplan


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


@pytest.fixture
def log(tmp_path):
    noise = np.random.default_rng(0).normal(size=600)
    pd.DataFrame({"time_s": range(600), "x": noise}).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr("wmplan.monitoring.watched.fit", lambda *_: pytest.fail("it was fitted"))


@pytest.mark.parametrize("name", ["report.html", "monitor.json", "cycles.csv", "cycles.rows.csv", "m.json"])
def test_a_file_of_the_users_is_refused_before_any_work(tmp_path, no_fitting, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(wmplan.InputError, match=f"{name} was not written by wmplan"):
        wmplan.monitor(simulated="cycles", out=tmp_path, save=tmp_path / "m.json")
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.parametrize("name", ["monitor.json", "Report.html", "a.rows.csv", "../out/video.json", "."])
def test_a_monitor_is_not_saved_under_the_name_of_a_result(tmp_path, log, no_fitting, name):
    with pytest.raises(wmplan.InputError, match="Give --save another"):
        wmplan.monitor(log, out=tmp_path / "out", save=tmp_path / "out" / name)


def test_a_later_result_keeps_the_earlier_one_and_a_failure_changes_nothing(tmp_path, log, monkeypatch):
    monkeypatch.setattr("wmplan.monitoring.command.write_report", lambda folders: "")
    options = {"out": tmp_path, "save": tmp_path / "m.json", "quiet": True}
    wmplan.monitor(log, 200, **options)
    first = contents(tmp_path)
    wmplan.monitor(log, 300, **options)
    second = contents(tmp_path)
    assert set(first.values()) < set(second.values())
    assert json.loads(second[tmp_path / "monitor.json"])["rows"] == 300

    monkeypatch.setattr("wmplan.monitoring.scores.worth", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wmplan.monitor(log, 400, out=tmp_path, quiet=True)
    assert contents(tmp_path) == second

"""What a sweep leaves of an earlier one, and of the user's files."""

import pytest

from wmplan.core.errors import InputError
from wmplan.launch.sweep import status
from wmplan.launch.sweep.command import _write_start
from wmplan.launch.sweep.local import Local
from wmplan.launch.sweep.worker import Assignment
from wmplan.runs.folder import RunFolder


def test_the_list_of_runs_is_kept_when_a_later_sweep_lacks_one_of_them(tmp_path):
    root = RunFolder(tmp_path)
    for names in "a", "ab", "c":
        _write_start(root, {"format": 1, "runs": [{"name": name} for name in names]})
    (kept,) = root.earlier("sweep.json")
    assert kept.read_json("sweep.json")["runs"] == [{"name": "a"}, {"name": "b"}]


def test_only_wmplans_own_error_is_cleared(tmp_path):
    folder = RunFolder(tmp_path)
    status.record_error(folder, "It failed.")
    status.clear_error(folder)
    assert not (tmp_path / "error.txt").exists()
    (tmp_path / "error.txt").write_text("mine")
    with pytest.raises(InputError, match=r"error\.txt"):
        status.clear_error(folder)


def test_output_goes_beside_the_users_log_and_is_then_appended(tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.launch.sweep.local._START", ["echo", "started"])
    (tmp_path / "seed0.log").write_text("mine")
    for _ in range(2):
        Local(tmp_path, 1)._start(Assignment({"seed0": None}, []), {}).wait()
    assert (tmp_path / "seed0.log").read_text() == "mine"
    assert (tmp_path / "seed0.2.log").read_text().splitlines()[1:] == ["started", "started"]

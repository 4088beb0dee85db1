import gc
import resource
import signal
from contextlib import contextmanager

import numpy as np
import pytest

from wmplan.core import machine
from wmplan.core.errors import InputError, RunError
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.tensorboard import Board

TREE = {"net": {"kernel": np.random.default_rng(0).random((100, 100)), "empty": np.zeros(0)}}


@pytest.fixture
def saved(tmp_path):
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    checkpoints.save(10, TREE, {"note": "first"}, keep=2)
    return checkpoints


@contextmanager
def full_disk():
    """The system refuses to write more than 2 kB to any file."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_round_trip_keeps_every_bit_and_only_the_newest(saved):
    for step in 20, 100:
        saved.save(step, TREE, {"note": step}, keep=2)
    assert saved.steps() == [20, 100]
    assert saved.latest().record["note"] == 100
    np.testing.assert_equal(saved.latest().tree("net", TREE["net"]), TREE["net"])


def test_another_shape_is_refused(saved):
    with pytest.raises(InputError, match=r"net-kernel should have the shape \(3,\)"):
        saved.latest().tree("net", {"kernel": np.zeros(3)})


def test_one_flipped_bit_is_noticed(saved, tmp_path):
    path = max((p for p in tmp_path.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        saved.latest()


@pytest.mark.filterwarnings("error")
def test_a_full_disk_loses_nothing_and_logs_nothing(saved, tmp_path, caplog, capfd):
    folder = RunFolder(tmp_path)
    folder.write_json("summary.json", {"format": 1})
    with full_disk():
        with pytest.raises(RunError, match=r"Cannot save the checkpoint \S+: File too large"):
            saved.save(20, {str(i): TREE for i in range(30)}, {}, keep=1)
        with pytest.raises(RunError, match=r"Cannot write .*summary\.json"):
            folder.write_json("summary.json", {"long": "x" * 5000})
    assert saved.latest().record["note"] == "first"
    assert folder.read_json("summary.json") == {"format": 1}
    gc.collect()
    assert not caplog.records
    assert not capfd.readouterr().err
    assert not list(tmp_path.rglob("*partial*"))


def test_a_full_disk_stops_tensorboards_writer_with_a_message(tmp_path):
    board = Board(tmp_path, [])
    with full_disk(), pytest.raises(RunError, match="free some space"):
        board.add({"env_steps": 1, "loss": {str(i): 1.0 for i in range(100)}})
    board.close()


def test_a_cached_program_that_a_full_disk_cut_is_dropped(tmp_path):
    for name in "whole-cache", "whole-atime", "cut-cache":
        (tmp_path / name).write_text("x")
    machine._drop_incomplete_entries(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["whole-cache"]


def test_a_later_format_is_refused(saved, tmp_path):
    saved.save(20, TREE, {"format": 99}, keep=2)
    RunFolder(tmp_path).write_json("summary.json", {"format": 99})
    for read in saved.latest, lambda: RunFolder(tmp_path).read_json("summary.json"):
        with pytest.raises(InputError, match="format 99"):
            read()


def test_text_in_a_csv_is_no_formula(tmp_path):
    RunFolder(tmp_path).write_csv("a.csv", [{"name": "=1+1", "value": -1.5, "missing": None}])
    assert (tmp_path / "a.csv").read_text() == "name,value,missing\n'=1+1,-1.5,\n"


def test_a_folder_with_somebody_elses_results_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html"), RunFolder(tmp_path).locked():
        pass

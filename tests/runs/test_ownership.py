"""No file that wmplan did not write is changed or deleted, and no result erases another."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from wmplan.core.errors import InputError
from wmplan.runs import ledger
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RUN_RESULT, RunFolder, check_file, write_text
from wmplan.runs.ledger import Owner
from wmplan.runs.tensorboard import Board

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "out").created()


@pytest.mark.parametrize("name", [*RUN_RESULT, "metrics.jsonl", ".lock", "earlier"])
def test_a_run_is_refused_before_it_starts_if_the_user_has_a_file_of_its_names(folder, name):
    folder.write_start("seed = 0\n", [])
    (folder.path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=f"{name} was not written by wmplan"), folder.locked():
        pass
    assert (folder.path / name).read_text() == '{"mine": 1}'


def test_a_file_that_the_user_has_edited_is_neither_replaced_nor_deleted(folder):
    path = folder.path / "a.txt"
    write_text(path, "first")
    write_text(path, "second")
    path.write_text("second, with notes")
    with pytest.raises(InputError, match="has changed since"):
        write_text(path, "third")
    folder.delete("a.txt")
    assert path.read_text() == "second, with notes"


def test_a_link_is_the_users(folder):
    write_text(folder.path / "a.txt", "ours")
    (folder.path / "a.txt").rename(folder.path / "b.txt")
    (folder.path / "a.txt").symlink_to("b.txt")
    assert ledger.owner(folder.path / "a.txt") is Owner.USER


def test_a_named_output_does_not_land_on_another_kind_of_result(folder):
    folder.write_json("summary.json", {"format": 1})
    with pytest.raises(InputError, match="another kind of result"):
        check_file(folder.path / "summary.json", "report.html")


def test_a_copied_folder_knows_its_files(folder, tmp_path):
    write_text(folder.path / "a.txt", "ours")
    copy = RunFolder(shutil.copytree(folder.path, tmp_path / "copy"))
    assert copy.written("*.txt") == ["a.txt"]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_kill_in_the_middle_of_a_write_leaves_a_file_that_is_known(folder, renamed):
    path, partial = folder.path / "a.txt", folder.path / "partial"
    write_text(path, "old")
    with (folder.path / ledger.LEDGER).open("a") as file:
        file.write('\n{"format": 1, "name": "a.txt", "ki')
    partial.write_text("new")
    ledger.record(path, partial)
    if renamed:
        partial.replace(path)
    assert ledger.owner(path) is Owner.WMPLAN


def test_a_read_only_ledger_is_continued_in_another(folder, monkeypatch):
    write_text(folder.path / "a.txt", "theirs")
    first = folder.path / ledger.LEDGER
    before = first.read_bytes()
    monkeypatch.setattr("os.access", lambda path, mode: path != first or mode == os.R_OK)
    write_text(folder.path / "b.txt", "ours")
    assert first.read_bytes() == before
    assert folder.written("*.txt") == ["a.txt", "b.txt"]


def test_a_ledger_of_a_later_format_is_refused(folder):
    write_text(folder.path / "a.txt", "ours")
    book = folder.path / ledger.LEDGER
    book.write_text(book.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="format 2"):
        folder.check("a.txt")


def test_clearing_leaves_the_users_files_and_removes_a_folder_without_any(folder):
    write_text(folder.path / "1.npz", "ours")
    np.savez(folder.path / "2.npz", mine=1)
    folder.clear("*.npz")
    assert [path.name for path in folder.path.glob("*.npz")] == ["2.npz"]
    (folder.path / "2.npz").unlink()
    folder.clear("*.npz")
    assert not folder.path.exists()


def test_a_row_is_not_appended_to_the_users_log(folder):
    (folder.path / "log.jsonl").write_text('{"loss": 1}\n')
    with pytest.raises(InputError, match="not written by wmplan"):
        folder.write_lines("log.jsonl", [{"loss": 2}], append=True)


def test_results_that_arrive_together_are_all_kept(folder):
    def save(number):
        own = RunFolder(folder.path)
        with own.new_result("a.json", "a.csv"):
            own.write_json("a.json", {"format": 1, "number": number})
            own.write_csv("a.csv", [{"number": number}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(8)))
    places = [folder, *folder.earlier("a.json")]
    found = {own.read_json("a.json")["number"]: own.read_bytes("a.csv") for own in places}
    assert found == {number: f"number\n{number}\n".encode() for number in range(8)}


def test_the_users_own_config_is_not_overwritten_by_a_new_run(folder):
    folder.config.write_text("seed = 0  # mine\n")
    with pytest.raises(InputError, match=r"config\.toml was not written"):
        folder.write_start("seed = 0\nname = ''\n", [])


def test_an_edited_config_of_a_run_stays_until_the_settings_change_and_is_then_kept(folder):
    folder.write_start("steps = 1\n", [])
    folder.config.write_text("steps = 2  # longer\n")
    folder.write_start("steps = 2\n", [])
    assert folder.config.read_text() == "steps = 2  # longer\n"
    folder.write_start("steps = 3\n", [])
    assert folder.config.read_text() == "steps = 3\n"
    assert (folder.path / "earlier/1/config.toml").read_text() == "steps = 2  # longer\n"


def test_old_checkpoints_go_unless_the_user_has_a_file_in_them(folder):
    checkpoints = Checkpoints(folder.checkpoints)
    checkpoints.save(1, {"a": np.ones(1)}, {}, keep=1)
    mine = [folder.checkpoints / name for name in ("1/notes.txt", "partial/a", "0/weights.pt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for step in 2, 3:
        checkpoints.save(step, {"a": np.ones(1)}, {}, keep=1)
    assert checkpoints.steps() == [0, 1, 3]
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_tensorboard_starts_afresh_beside_the_users_events(folder):
    mine = folder.path / "events.out.tfevents.1.mine"
    mine.write_text("mine")
    for _ in range(2):
        Board(folder.path, [{"env_steps": 1, "updates": 1}]).close()
    assert len(list(folder.path.glob("events*"))) == 2
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("run", ["format-1", "format-1-pixels", "format-1-dreamerv3"])
def test_the_files_of_a_released_run_are_known_without_a_ledger(run):
    names = ["episodes.csv", "metrics.jsonl", "paths.json", "summary.json", "timings.jsonl"]
    assert RunFolder(RELEASED / run).written("*.*") == names


def test_only_the_clips_that_a_released_run_lists_are_its_own(folder):
    listed = {"format": 1, "note": "", "clips": [{"video": True}, {"video": False}]}
    (folder.path / "clips.json").write_text(json.dumps(listed))
    for index in 0, 1, 7:
        (folder.path / f"clip-{index}.webp").write_text("a video")
    assert folder.written("clip-*") == ["clip-0.webp"]


@pytest.mark.parametrize("monitor", ["format-1-monitor", "format-2-monitor"])
def test_a_released_monitor_is_known_as_a_saved_one_and_not_as_results(monitor):
    path = RELEASED / monitor / "monitor.json"
    assert ledger.owner(path, "saved monitor") is Owner.WMPLAN
    assert ledger.owner(path) is Owner.USER

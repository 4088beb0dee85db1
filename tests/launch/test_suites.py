"""`wmplan install`, with the commands that it runs recorded and not run."""

import subprocess

import pytest

import wmplan
from wmplan.envs.remote import suites


@pytest.fixture
def commands(monkeypatch, tmp_path):
    recorded = []

    def run(command, **options):
        recorded.append(list(map(str, command)))
        return subprocess.CompletedProcess(command, 0, "mujoco==3.3.7\n", "")

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(suites, "folder", lambda suite: tmp_path / suite)
    return recorded


def test_a_second_install_does_not_clear_the_folder(commands, tmp_path):
    wmplan.install("robotics")
    notes = tmp_path / "robotics" / "notes.txt"
    notes.write_text("mine")
    assert wmplan.install("robotics")["packages"] == ["mujoco==3.3.7"]
    assert notes.read_text() == "mine"
    assert not any("--clear" in command for command in commands)


def test_a_folder_of_the_users_is_refused_untouched(commands, tmp_path):
    (tmp_path / "safety").mkdir()
    (tmp_path / "safety" / "installed.txt").write_text("mine")
    with pytest.raises(wmplan.InputError, match="did not write"):
        wmplan.install("safety")
    assert {path.name: path.read_text() for path in (tmp_path / "safety").iterdir()} == {
        "installed.txt": "mine"
    }
    assert commands == []


def test_fetch_inside_a_users_factory_names_the_install():
    pytest.importorskip("gymnasium_robotics")
    with pytest.raises(wmplan.InputError, match=r"wmplan install robotics.*env\.python=.*robotics"):
        wmplan.make_env("gymnasium_robotics.envs.fetch.reach:MujocoFetchReachEnv")

"""What a parent leaves to its workers, and what each kind of process does on SIGTERM."""

import io
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

import wmplan
from wmplan.config.loading import load_config
from wmplan.core import machine
from wmplan.experiment import assembly
from wmplan.experiment.job import Paused
from wmplan.launch.sweep import local, slurm, worker
from wmplan.runs.checkpoints import Checkpoints
from wmplan.training.loop import Trainer

PARENT = """
import os, sys
from jax._src import xla_bridge
import wmplan
from wmplan.launch.sweep import local

def report(who):
    print(who, os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], flush=True)

start = xla_bridge._init_backend
xla_bridge._init_backend = lambda platform: report("parent") or start(platform)
local.Local._start = lambda *_: report("worker") or os._exit(0)
wmplan.bench, wmplan.sweep  # importing them must not start JAX
wmplan.run("gap", sys.argv[1], overrides=["study.experiment=smoke"], quiet=True)
"""


def test_a_studys_parent_reserves_no_gpu_memory_and_workers_get_the_users_setting(tmp_path, opengl):
    given = os.environ | {machine.PREALLOCATE: "true"}
    ended = subprocess.run(
        [sys.executable, "-c", PARENT, tmp_path], env=given, capture_output=True, text=True
    )
    assert set(ended.stdout.splitlines()) == {"parent false", "worker true"}, ended.stderr


def test_only_workers_that_share_a_gpu_do_without_preallocation(tmp_path, monkeypatch):
    monkeypatch.delenv(machine.PREALLOCATE, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    with machine.without_preallocation():
        pass
    assert machine.PREALLOCATE not in os.environ
    found = [local.Local(tmp_path, jobs)._environments[0].get(machine.PREALLOCATE) for jobs in (2, 3)]
    assert found == [None, "false"]


@pytest.fixture
def sigterm_in_the_first_round(monkeypatch):
    play = Trainer.round
    monkeypatch.setattr(Trainer, "round", lambda self: os.kill(os.getpid(), signal.SIGTERM) or play(self))


def test_a_run_saves_on_sigterm(slider_toml, tmp_path, sigterm_in_the_first_round):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Paused, match=r"SIGTERM.*same command"):
        wmplan.run(slider_toml, tmp_path, overrides=["train.checkpoint_every=5000"], quiet=True)
    assert len(Checkpoints(tmp_path / "checkpoints").steps()) == 1
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_local_worker_saves_on_sigterm(
    slider_toml, tmp_path, monkeypatch, capsys, sigterm_in_the_first_round
):
    config = assembly.resolve(load_config(slider_toml, ["train.checkpoint_every=5000"]))
    assignment = msgspec.json.encode(worker.Assignment({str(tmp_path): config}, []))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(assignment)))
    interrupt = signal.getsignal(signal.SIGINT)
    with pytest.raises(SystemExit, match="143"):
        worker.main()
    signal.signal(signal.SIGINT, interrupt)
    assert len(Checkpoints(tmp_path / "checkpoints").steps()) == 1
    assert "with a checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("JobState=RUNNING Reason=None", ["saved", "requeued"]),
        ("JobState=COMPLETING\n   PreemptTime=2030-01-01T00:00:00", ["saved", "requeued"]),
        ("JobState=COMPLETING\n   PreemptTime=None", ["saved"]),  # scancel
    ],
)
def test_a_slurm_job_saves_on_sigterm_and_is_requeued_unless_cancelled(shown, expected, monkeypatch):
    events = []

    def work(assignment, pause):
        os.kill(os.getpid(), signal.SIGTERM)
        events.append(pause.wait(10) and "saved")
        return True

    job = SimpleNamespace(job_id="1", USR_SIG="USR2")
    monkeypatch.setattr(slurm, "work", work)
    monkeypatch.setattr(slurm, "require_slurm", lambda: SimpleNamespace(JobEnvironment=lambda: job))
    monkeypatch.setattr("subprocess.run", lambda *_, **__: SimpleNamespace(stdout=shown))
    monkeypatch.setattr("signal.raise_signal", lambda _: events.append("requeued"))
    slurm.Requeueable(30)(msgspec.json.encode(worker.Assignment({}, [])))
    assert events == expected

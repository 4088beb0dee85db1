"""JAX reserves GPU memory only where it has the GPU to itself."""

import os
import subprocess
import sys

import pytest

import wmplan
from wmplan.core import machine

ASSESS = """
import os
from jax._src import xla_bridge
import wmplan

def report(platform):
    print("JAX starts with", os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"), flush=True)
    os._exit(0)

xla_bridge._init_backend = report
wmplan.assess("outside_toys:Exact", "pillars")
"""


@pytest.fixture
def unset(monkeypatch):
    monkeypatch.setenv(machine.PREALLOCATE, "")  # so that it is restored afterwards
    monkeypatch.delenv(machine.PREALLOCATE)


def test_assess_turns_preallocation_off_before_jax_starts(unset, tmp_path):
    ended = subprocess.run([sys.executable, "-c", ASSESS], cwd=tmp_path, capture_output=True, text=True)
    assert ended.stdout.splitlines()[-1:] == ["JAX starts with false"], ended.stderr


def test_the_users_setting_stays(monkeypatch):
    monkeypatch.setenv(machine.PREALLOCATE, "true")
    machine.configure_jax()
    assert os.environ[machine.PREALLOCATE] == "true"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [([], None), (["eval.axes=video"], "false"), (["roles.policies=toys:Slider"], "false")],
)
def test_training_reserves_it_unless_pytorch_may_run_too(changes, expected, unset, monkeypatch):
    def stop(*arguments):
        raise InterruptedError

    monkeypatch.setattr("wmplan.experiment.adaptation.choose", stop)
    with pytest.raises(InterruptedError):
        wmplan.run("smoke", overrides=changes)
    assert os.environ.get(machine.PREALLOCATE) == expected

"""The bookkeeping of benchmarks/accelerator_check.py. `make accelerator-simulation` runs its commands."""

import importlib
import os
import re
from pathlib import Path

import pytest

from wmplan import registry
from wmplan.config.loading import load_config

# It reports a pause the first time, as `wmplan sweep` does on SIGTERM, and ends well the second.
PAUSES_ONCE = (
    "-c import os, signal, sys, time\n"
    "if os.path.exists('saved'): sys.exit(print('7'))\n"
    "signal.signal(signal.SIGTERM, lambda *_: sys.exit('Stopped by SIGTERM.'))\n"
    "open('saved', 'w').close(); time.sleep(600)"
)


@pytest.fixture
def check(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    module = importlib.import_module("accelerator_check")
    monkeypatch.setattr("accelerator.commands.OUT", tmp_path)
    monkeypatch.setattr(module, "SAVED", tmp_path / "outcomes.json")
    (tmp_path / "logs").mkdir()
    return module


def test_it_trains_every_kind_of_model(check):
    kinds = set()
    for own in check.TOY.values():
        command, experiment, *_ = [*own.arguments.split(), ""]
        if command in ("run", "sweep") and experiment != "gap":
            settings = re.findall(r"--set ((?:preset|model\.kind)=\S+)", own.arguments)
            kinds.add(load_config("default" if experiment == "--env" else experiment, settings).model.kind)
    assert kinds == set(registry.BUILT_IN["model"])


def test_one_stage_at_a_time_gets_through_pauses_and_past_failures(check):
    stages = [
        {"fails": check.Check("-c raise SystemExit('Broken.')"), "after": check.Check("-c 0", "fails")},
        {"long": check.Check(PAUSES_ONCE, pauses=True)},
    ]
    outcomes = {}
    states = []
    for _ in range(3):
        check.run_stages(stages, outcomes, dict(os.environ), limit=2, once=True)
        states.append([outcome.state for outcome in outcomes.values()])
    assert states == [["FAILED", "skipped"], ["FAILED", "skipped", "paused"], ["FAILED", "skipped", "ok"]]
    assert outcomes["fails"].detail == "Broken."
    assert outcomes["long"].result == 7

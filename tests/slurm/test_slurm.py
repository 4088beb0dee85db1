"""Against a real Slurm of one node. `scenario.py` is what happens inside it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from wmplan.runs.folder import RunFolder

HERE = Path(__file__).parent


def can_start_slurm():
    found = all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip", "unshare")))
    return (
        found and os.geteuid() == 0 and not subprocess.run(["unshare", "--net", "--pid", "true"]).returncode
    )


@pytest.mark.skipif(
    not (os.environ.get("WMPLAN_NEEDS_SLURM") or can_start_slurm()), reason="needs Slurm's packages, and root"
)
def test_a_preempted_job_is_requeued_and_a_killed_one_fails_alone(slider_run, slider_toml, tmp_path):
    out = tmp_path / "a sweep"
    command = [HERE / "one-node", tmp_path / "slurm", sys.executable, HERE / "scenario.py", slider_toml, out]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert ended.returncode == 0, ended.stderr
    seen = json.loads(ended.stdout)
    assert seen["asked"] == "1 17:00"  # one core for 17 minutes
    assert (seen["status"], [run["state"] for run in seen["result"]["runs"]]) == (1, ["done", "failed"])
    assert "Slurm job ended early" in seen["result"]["runs"][1]["error"]

    # No checkpoint was due, so the one that it resumed from was saved on the signal.
    requeued = RunFolder(seen["result"]["runs"][0]["folder"])
    assert 0 < requeued.read_json("summary.json")["resumed_from_env_steps"] < 1000
    assert len(requeued.read_json("environment.json")["starts"]) == 2
    for name in "metrics.jsonl", "episodes.csv":
        assert requeued.read_bytes(name) == (slider_run / name).read_bytes()

"""Sweeps two seeds on Slurm. Midway, one job gets SIGTERM, as on pre-emption, and the other is killed."""

import json
import subprocess
import sys
import time
from pathlib import Path

experiment = sys.argv[1]
out = Path(sys.argv[2])
changes = ["train.checkpoint_every=5000", "slurm.minutes=17", "slurm.cpus=1"]
command = [sys.executable, "-m", "wmplan", "sweep", experiment, "--out", out, "--seeds", "0,1", "--json"]
sweep = subprocess.Popen(
    [*command, "--launcher", "slurm", *(f"--set={change}" for change in changes)], stdout=subprocess.PIPE
)


def say(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.strip()


def job_once_training(name):
    metrics = out / "runs" / name / "metrics.jsonl"
    while not (metrics.exists() and metrics.read_text()):
        assert sweep.poll() is None
        time.sleep(0.02)
    return json.loads((out / "slurm.json").read_text())["jobs"][name]


preempted = job_once_training("seed0")
say("scancel", "--signal=TERM", preempted)
asked = say("squeue", "--noheader", "--format=%c %l", f"--jobs={preempted}")
say("scancel", "--signal=KILL", job_once_training("seed1"))
while sweep.poll() is None:
    say("scontrol", "update", f"JobId={preempted}", "StartTime=now")  # Slurm would let a requeued job rest
    time.sleep(1)
print(json.dumps({"asked": asked, "status": sweep.returncode, "result": json.loads(sweep.stdout.read())}))

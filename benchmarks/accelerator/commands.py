"""Runs one command of the check, and says how it went."""

import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

OUT = Path(os.getenv("WMPLAN_CHECK_OUT", "runs/accelerator-check")).absolute()


class Check(NamedTuple):
    arguments: str  # of `wmplan`, or of Python if they start with -c
    after: str = ""  # the check whose files it reads
    needs: tuple[str, ...] = ()  # modules from extras
    pauses: bool = False  # whether SIGTERM leaves a checkpoint, from which the same command goes on


class Outcome(NamedTuple):
    state: Literal["ok", "skipped", "paused", "FAILED"]
    seconds: float = 0.0
    detail: str = ""
    result: Any = None


def sets(*settings: str) -> str:
    return " ".join(f"--set {setting}" for setting in settings)


def run(name: str, check: Check, environment: dict[str, str], limit: float) -> Outcome:
    """A command that can pause is asked to after `limit` seconds."""
    if missing := [module for module in check.needs if not find_spec(module)]:
        return Outcome("skipped", detail=f"{missing[0]} is not installed")
    is_python = check.arguments.startswith("-c ")
    words = (
        check.arguments.split(" ", 1) if is_python else ["-m", "wmplan", *check.arguments.split(), "--json"]
    )
    started = time.monotonic()
    log = OUT / "logs" / f"{name}.log"
    with log.open("a") as errors:
        process = subprocess.Popen(
            [sys.executable, *words], cwd=OUT, env=environment, stdout=subprocess.PIPE, stderr=errors
        )
        try:
            output, _ = process.communicate(timeout=limit if check.pauses else None)
        except subprocess.TimeoutExpired:
            process.terminate()
            output, _ = process.communicate()
    seconds = time.monotonic() - started
    last_line = log.read_text().strip().rpartition("\n")[2]
    if not process.returncode:
        return Outcome("ok", seconds, result=json.loads(output))
    if "Stopped by SIGTERM" in last_line:
        return Outcome("paused", seconds)
    if "needs OpenGL" in last_line:
        return Outcome("skipped", seconds, "there is no OpenGL")
    return Outcome("FAILED", seconds, last_line[-300:])

"""Benchmark suites whose pinned versions of MuJoCo cannot share our environment."""

from pathlib import Path
from typing import NamedTuple

import platformdirs

from wmplan.core.errors import InputError
from wmplan.core.spec import SuccessAt


class Suite(NamedTuple):
    requirement: str
    python: str  # its version
    module: str
    usage: str
    description: str
    success_at: SuccessAt | None = None  # if its protocol fixes that for every task


SUITES = {
    "metaworld": Suite(
        "metaworld==3.1.2", "3.11", "metaworld", "metaworld:<task>", "A task of Meta-World.", "last"
    ),
    "safety": Suite(
        "safety-gymnasium==1.0.0", "3.10", "safety_gymnasium", "safety:<id>", "An env of Safety-Gymnasium."
    ),
}
COMPLETE = "installed.txt"  # written last, with the versions


def folder(suite: str) -> Path:
    return platformdirs.user_data_path("wmplan") / "suites" / suite


def interpreter(suite: str) -> str:
    if not (folder(suite) / COMPLETE).exists():
        raise InputError(f"The suite {suite!r} is not installed. Run: wmplan install {suite}")
    return str(folder(suite) / "bin" / "python")

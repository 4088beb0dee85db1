"""Benchmark suites whose pinned versions of MuJoCo cannot share our environment."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import platformdirs

from wmplan.core.errors import InputError

if TYPE_CHECKING:  # `wmplan --help` imports this file, and must not wait for JAX
    from wmplan.core.spec import SuccessAt


class Suite(NamedTuple):
    requirements: tuple[str, ...]
    python: str  # its version
    module: str
    ids: str  # a pattern for the start of its env ids
    usage: str
    description: str
    success_at: "SuccessAt | None" = None  # if its protocol fixes that for every task


SUITES = {
    "metaworld": Suite(
        requirements=("metaworld==3.1.2",),
        python="3.11",
        module="metaworld",
        ids="metaworld:",
        usage="metaworld:<task>",
        description="A task of Meta-World.",
        success_at="last",
    ),
    "safety": Suite(
        requirements=("safety-gymnasium==1.0.0",),
        python="3.10",
        module="safety_gymnasium",
        ids="safety:",
        usage="safety:<id>",
        description="An env of Safety-Gymnasium.",
    ),
    "swm": Suite(
        # The package imports the last five without declaring them.
        requirements=(
            "stable-worldmodel==0.1.1",
            "imageio",
            "opencv-python-headless",
            "pygame",
            "pymunk",
            "shapely",
        ),
        python="3.11",
        module="stable_worldmodel",
        ids="swm:",
        usage="swm:<id>",
        description="An env of stable-worldmodel.",
    ),
    # These envs fail an assertion on MuJoCo 4. The package's mazes do not, so they run in this process.
    "robotics": Suite(
        requirements=("gymnasium-robotics==1.4.2", "gymnasium==1.4.0", "mujoco==3.3.7"),
        python=f"3.{min(sys.version_info.minor, 13)}",  # that MuJoCo has no wheels for later ones
        module="gymnasium_robotics",
        ids="gym:gymnasium_robotics:(Fetch|Hand|FrankaKitchen)",
        usage="gym:gymnasium_robotics:<id>",
        description="A Fetch, Hand or FrankaKitchen env of Gymnasium-Robotics.",
    ),
}
COMPLETE = "installed.txt"  # written last, with the versions


def suite_of(env_id: str) -> str | None:
    return next((name for name, suite in SUITES.items() if re.match(suite.ids, env_id)), None)


def folder(suite: str) -> Path:
    return platformdirs.user_data_path("wmplan") / "suites" / suite


def python_of(suite: str) -> Path:
    return folder(suite) / "bin" / "python"


def interpreter(suite: str) -> str:
    if not (folder(suite) / COMPLETE).exists():
        raise InputError(f"The suite {suite!r} is not installed. Run: wmplan install {suite}")
    return str(python_of(suite))

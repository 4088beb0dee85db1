"""Installs a benchmark suite in an interpreter of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from wmplan.core.errors import RunError, unknown
from wmplan.envs.remote import suites

_QUOTED_CHARACTERS = 1500


class Installed(TypedDict):
    suite: str
    python: str
    packages: list[str]  # each as name==version


def install(suite: str, python: str | Path | None = None) -> Installed:
    """Makes the interpreter for `metaworld` or `safety`, in the place of any earlier one.

    `python` is the interpreter to build it from. By default uv finds or downloads the version that it needs.
    """
    if suite not in suites.SUITES:
        raise unknown("suite", suite, suites.SUITES)
    wanted, folder = suites.SUITES[suite], suites.folder(suite)
    folder.parent.mkdir(parents=True, exist_ok=True)
    own = folder / "bin" / "python"

    def run(*command: str | Path) -> str:
        # PYENV_VERSION makes pyenv offer that version even when it is not the active one.
        env = os.environ | {"PYENV_VERSION": wanted.python}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=env, cwd=tools)
        if done.returncode:
            raise RunError(
                f"Installing {suite} failed. It needs a package index, and Python {wanted.python}, which "
                f"--python PATH can name.\n{done.stderr.strip()[-_QUOTED_CHARACTERS:]}"
            )
        return done.stdout

    # uv is 40 MB and only this command needs it, so it is fetched here and not with the package.
    with FileLock(folder.with_suffix(".lock")), tempfile.TemporaryDirectory() as tools:
        run(sys.executable, "-m", "venv", tools)
        run(Path(tools, "bin", "python"), "-m", "pip", "install", "uv")
        uv = Path(tools, "bin", "uv")
        (folder / suites.COMPLETE).unlink(missing_ok=True)
        run(uv, "venv", "--clear", "--python", Path(python).absolute() if python else wanted.python, folder)
        run(uv, "pip", "install", "--python", own, wanted.requirement)
        run(own, "-c", f"import {wanted.module}")
        packages = run(uv, "pip", "freeze", "--python", own)
        (folder / suites.COMPLETE).write_text(packages)
    return {"suite": suite, "python": str(own), "packages": packages.split()}

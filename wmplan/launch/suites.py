"""Installs a benchmark suite in an interpreter of its own."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from wmplan.core.errors import InputError, RunError, unknown
from wmplan.envs.remote import suites

_QUOTED_CHARACTERS = 1500
_BEGUN = "made-by-wmplan.txt"  # written first, so that an interrupted install is known as ours


class Installed(TypedDict):
    suite: str
    python: str
    packages: list[str]  # each as name==version


def install(suite: str, python: str | Path | None = None) -> Installed:
    """Makes the interpreter for `metaworld`, `safety`, `swm` or `robotics`, or renews an earlier one.

    `python` is the interpreter to build it from. By default uv finds or downloads the version that it needs.
    """
    if suite not in suites.SUITES:
        raise unknown("suite", suite, suites.SUITES)
    wanted = suites.SUITES[suite]
    folder = suites.folder(suite)
    own = suites.python_of(suite)
    _claim(folder)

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
        # The folder is not cleared, since the user may have added files or packages.
        run(uv, "venv", "--allow-existing", "--python", _base_python(python, wanted.python), folder)
        run(uv, "pip", "install", "--reinstall", "--python", own, *wanted.requirements)
        run(
            own, "-c", f"import sys; sys.dont_write_bytecode = False; import {wanted.module}"
        )  # for later starts
        packages = run(uv, "pip", "freeze", "--python", own)
        (folder / suites.COMPLETE).write_text(packages)
    return {"suite": suite, "python": str(own), "packages": packages.split()}


def _claim(folder: Path) -> None:
    """Refuses a folder that holds something other than an earlier install."""
    was_installed = (folder / suites.COMPLETE).exists() and (folder / "pyvenv.cfg").exists()
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not (is_free or was_installed or (folder / _BEGUN).exists()):
        raise InputError(
            f"{folder} holds files that `wmplan install` did not write. Move them away, or set XDG_DATA_HOME "
            "to install elsewhere."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _BEGUN).touch()


def _base_python(given: str | Path | None, version: str) -> str | Path:
    """This interpreter if it has the right version, since uv finds only those on PATH."""
    if given:
        return Path(given).absolute()
    return sys.executable if version == sysconfig.get_python_version() else version

import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def other_python(tmp_path_factory):
    """An interpreter with NumPy alone."""
    folder = tmp_path_factory.mktemp("other")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    python = folder / "bin" / "python"
    assert subprocess.run([python, "-c", "import jax"], capture_output=True).returncode
    return str(python)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of a small assessment's time."""
    for name in "write_report", "write_clips":
        monkeypatch.setattr(f"wmplan.experiment.finish.{name}", lambda *arguments: None)

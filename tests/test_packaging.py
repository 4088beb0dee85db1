import ast
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def required(extra, name):
    return next(r for r in map(Requirement, PROJECT["optional-dependencies"][extra]) if r.name == name)


def test_cuda_and_video_share_one_cuda_generation():
    """PyTorch's default wheels are built for CUDA 13 from version 2.11 on."""
    assert required("cuda", "jax").extras == {"cuda13"}
    assert "2.10.0" not in required("video", "torch").specifier


def test_minari_is_new_enough_to_store_images_without_loss():
    assert "0.5.3" not in required("data", "minari").specifier


def test_no_module_imports_a_unix_only_one_at_its_top():
    imported = {
        alias.name if isinstance(node, ast.Import) else node.module
        for path in (ROOT / "wmplan").rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert "numpy" in imported and not imported & {"resource", "fcntl", "pwd", "grp", "termios"}

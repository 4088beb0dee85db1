import ast
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import wmplan

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def required(extra, name):
    return next(r for r in map(Requirement, PROJECT["optional-dependencies"][extra]) if r.name == name)


def allowed(name):
    [versions] = [r.specifier for r in map(Requirement, PROJECT["dependencies"]) if r.name == name]
    return versions


@pytest.mark.parametrize(("name", "version"), [("jax", "0.12.2"), ("flax", "0.12.0"), ("typer", "0.15.0")])
def test_a_release_that_cannot_start_is_not_allowed(name, version):
    assert version not in allowed(name)


@pytest.mark.parametrize("name", ["chex", "flax", "jax", "optax", "orbax-checkpoint"])
def test_jax_and_its_libraries_end_at_an_exact_release(name):
    """A bound such as `<0.13` admits the next patch release, which no one has run."""
    assert "<=" in {bound.operator for bound in allowed(name)}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14", "3.15"])
def test_the_constraints_lie_within_the_bounds(python):
    def for_this_python(lines):
        return [r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate(environment)]

    environment = {"python_version": python}
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    pins = {r.name.lower(): next(iter(r.specifier)).version for r in for_this_python(lines)}
    pinned = [r for r in for_this_python(PROJECT["dependencies"]) if r.name in pins]
    assert pinned
    assert [r.name for r in pinned if pins[r.name] not in r.specifier] == []


@pytest.mark.parametrize(
    ("minor", "installs", "advice"),
    [(12, True, r"pip install 'wmplan\[dmc\]'"), (13, False, "Use Python 3.12")],
)
def test_the_advice_for_dm_control_fits_what_its_extra_installs(monkeypatch, minor, installs, advice):
    assert required("dmc", "dm-control").marker.evaluate({"python_version": f"3.{minor}"}) == installs
    monkeypatch.setitem(sys.modules, "dm_control", None)
    monkeypatch.setattr("wmplan.envs.dmc.sys", SimpleNamespace(version_info=(3, minor)))
    with pytest.raises(wmplan.InputError, match=advice):
        wmplan.make_env("dmc:walker-walk")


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
    assert "numpy" in imported
    assert not imported & {"resource", "fcntl", "pwd", "grp", "termios"}

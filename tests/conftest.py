import os
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import jax
import mujoco
import pytest
from filelock import FileLock

import wmplan
from wmplan.envs.mujoco.camera import Camera

TESTS = Path(__file__).parent
SLIDER = TESTS / "slider.toml"

if jax.__version_info__ < (0, 11):  # XLA aborts on a flag that it does not know
    quicker_compiler = " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + quicker_compiler

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"slider_run", "smoke_run", "slider_toml"} & set(item.fixturenames):
            item.add_marker("trains")


@pytest.fixture(scope="session", autouse=True)
def shared(tmp_path_factory):
    """A folder that all test processes share. They share compiled programs too."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    settings = {
        "jax_disable_most_optimizations": True,  # the tests' programs are tiny, so compiling is the cost
        "jax_compilation_cache_dir": str(folder / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.3,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(TESTS), str(TESTS.parent)])
    return folder


def once(folder, experiment):
    with FileLock(f"{folder}.lock"):
        if not (folder / "report.html").exists():
            wmplan.run(experiment, folder, quiet=True)
    return folder


@pytest.fixture(scope="session")
def slider_toml():
    return SLIDER


@pytest.fixture
def slider_run(shared, tmp_path):
    """A private copy of a finished run on a Gymnasium env."""
    return shutil.copytree(once(shared / "slider", SLIDER), tmp_path / "slider")


@pytest.fixture
def smoke_run(shared, tmp_path):
    """A private copy of a finished run on `pillars`."""
    return shutil.copytree(once(shared / "smoke", "smoke"), tmp_path / "smoke")


@pytest.fixture
def start_cli(tmp_path):
    """Starts the command in a process of its own."""

    def start(*arguments, **options):
        command = [sys.executable, "-m", "wmplan", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    return start


@pytest.fixture(scope="session")
def opengl():
    try:
        Camera(mujoco.MjModel.from_xml_string("<mujoco/>"), 16).close()
    except wmplan.InputError as error:
        if os.environ.get("WMPLAN_NEEDS_OPENGL"):
            raise
        pytest.skip(str(error))

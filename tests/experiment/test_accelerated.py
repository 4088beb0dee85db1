"""A whole run on the accelerator's path, with the CPU standing in."""

import re

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import LINE, episode_of

import wmplan
from wmplan.config.loading import load_config
from wmplan.core import hardware
from wmplan.data.device_replay import DeviceReplay
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay, episode_rows
from wmplan.envs.environment import Environment
from wmplan.envs.mujoco import physics
from wmplan.experiment import assembly, learning
from wmplan.rollout import device
from wmplan.rollout.host import HostDriver
from wmplan.runs.folder import RunFolder
from wmplan.training.loop import Trainer


def guarded(function):
    def call(*arguments):
        with jax.transfer_guard("disallow"):
            return function(*arguments)

    return call


def test_a_task_trains_in_bfloat16_without_the_host_loop(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    monkeypatch.setattr(Environment, "on_device", True)  # with C physics, which compiles far sooner than MJX
    monkeypatch.setattr(device, "_FEWEST_ON_ACCELERATOR", 16)
    monkeypatch.setattr(HostDriver, "play", None)
    sampled = []
    sample = DeviceReplay.sample
    monkeypatch.setattr(DeviceReplay, "sample", lambda *given: sampled.append(1) or sample(*given))
    changes = {"env.backend": "c", "env.action_repeat": 2, "train.env_steps": 1601, "train.window": 4}
    changes |= {"train.updates_per_step": 0.5, "model.precision": "bfloat16", "log.tensorboard": True}
    monkeypatch.setattr(physics, "buffer_callback", None)  # it works on a CPU only
    # An implicit copy to the device is an error. The guard holds for one thread, and `_learn` has its own.
    for method in "round", "_learn":
        monkeypatch.setattr(Trainer, method, guarded(getattr(Trainer, method)))
    summary = wmplan.run("smoke", tmp_path, overrides=changes, quiet=True)
    assert summary["env_steps"] == 1601
    assert 20 * len(sampled) == summary["updates"]
    assert summary["fidelity"]["rmse"][4] < summary["fidelity"]["persistence_rmse"][4] / 2
    assert summary["utility"]["cem"]["return"]["mean"] > 1.5  # random actions return about 0

    rows = RunFolder(tmp_path).read_lines("metrics.jsonl")
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss/kl")
    logged = [(row["env_steps"], pytest.approx(row["loss"]["kl"])) for row in rows if row["loss"]]
    assert [(event.step, event.value) for event in events] == logged != []


@pytest.mark.parametrize("change", ["model.kind=rssm", "model.kind=ensemble", "preset=dreamerv3-1m"])
def test_bfloat16_lowers_the_products_and_nothing_that_is_kept(change):
    replay = Replay(LINE, 9)
    replay.add(episode_rows(episode_of(np.arange(9))))
    batches = replay.sample(np.random.default_rng(0), (1, 2), 3)
    key = jax.random.key(0)
    config = assembly.resolve(load_config("smoke", [change, "model.precision=bfloat16"]))
    learner = learning.make_learner(config, LINE, assembly.make_model(config, LINE))
    traced = learner.update.trace(learner.init.eval_shape(key), Moments.empty(1).scales(), batches, key)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(traced.out_info)} == {"float32", "int32"}
    assert re.search(r":bf16\[[\d,]*\] = dot_general", str(traced.jaxpr))


def test_a_model_that_cannot_lower_its_precision_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("wmplan.models.rssm.model.Rssm.compute_in", None)
    with pytest.raises(wmplan.InputError, match=r"model\.precision must be float32"):
        wmplan.run("smoke", tmp_path, overrides=["model.precision=bfloat16"])


def test_a_run_records_its_versions_and_device(slider_run):
    folder = RunFolder(slider_run)
    (start,) = folder.read_json("environment.json")["starts"]
    assert start == {"from_env_steps": 0} | folder.read_json("summary.json")["environment"]
    assert (start["packages"]["jax"], start["device"]["platform"]) == (jax.__version__, jax.default_backend())

import json

import jax.numpy as jnp
import numpy as np
import pytest

import wmplan
from wmplan.runs.folder import RunFolder
from wmplan.runs.snapshots import Snapshots


def train(snapshots, start, end, keep=8, step=20):
    for updates in range(start + step, end + 1, step):
        snapshots.offer(updates, {"average": np.float32(updates)}, {"counts": {"updates": updates}}, keep)


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(RunFolder(tmp_path))


def test_a_long_run_keeps_a_few_from_early_to_late(snapshots):
    train(snapshots, 0, 6000, keep=16)
    early = [80, 160, 320, 480, 640, 960]
    assert snapshots.updates() == [*early, 1280, 1600, 1920, 2240, 2560, 3200, 3840, 4480, 5120, 5760]
    assert snapshots.load(960).arrays == {"average": 960}


def test_a_run_that_falls_back_to_a_checkpoint_ends_with_those_of_an_unbroken_one(snapshots, tmp_path):
    unbroken = Snapshots(RunFolder(tmp_path / "unbroken"))
    train(unbroken, 0, 2000)
    train(snapshots, 0, 1500)
    snapshots.rewind(400)
    assert max(snapshots.updates()) <= 400
    train(snapshots, 400, 2000)
    assert snapshots.updates() == unbroken.updates()


def test_none_are_kept_if_none_are_wanted(snapshots, tmp_path):
    train(snapshots, 0, 100, keep=0)
    assert not (tmp_path / "snapshots").exists()


def test_arrays_keep_their_types(snapshots):
    weights = {"half": jnp.full((2, 3), 1.5, jnp.bfloat16), "count": np.int64(7), "none": np.zeros((0, 4))}
    snapshots.offer(20, {"average": weights}, {}, keep=1)
    restored = snapshots.load(20).tree("average", weights)
    for name, array in weights.items():
        np.testing.assert_array_equal(restored[name], array, strict=True)


def test_a_changed_byte_is_noticed(snapshots, tmp_path):
    snapshots.offer(20, {"average": np.zeros(1000)}, {}, keep=1)
    path = tmp_path / "snapshots/updates-20.npz"
    content = bytearray(path.read_bytes())
    content[4000] = 1
    path.write_bytes(content)
    with pytest.raises(wmplan.InputError, match=r"updates-20\.npz is damaged"):
        snapshots.load(20)


def test_a_later_format_is_refused(snapshots, tmp_path):
    record = np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8)
    (tmp_path / "snapshots").mkdir()
    np.savez(tmp_path / "snapshots/updates-20.npz", **{"record.json": record})
    with pytest.raises(wmplan.InputError, match="has format 2"):
        snapshots.load(20)


def test_a_users_file_in_the_way_is_refused_before_training(snapshots, tmp_path):
    path = tmp_path / "snapshots/updates-40.npz"
    path.parent.mkdir()
    path.write_text("mine")
    with pytest.raises(wmplan.InputError, match="was not written by wmplan"):
        snapshots.rewind(0)
    assert path.read_text() == "mine"

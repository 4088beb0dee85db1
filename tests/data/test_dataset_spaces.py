"""Recorded observations against the spaces of an env."""

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from wmplan.config.loading import load_config
from wmplan.core.errors import InputError
from wmplan.data.datasets import minari_format
from wmplan.data.datasets.recorded import Recorded
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.experiment.offline import open_environment

BOX = spaces.Box(-99, 99, (2,))
ARM = spaces.Dict([("vel", BOX), ("pos", BOX)])
NESTED = spaces.Dict([("gear", spaces.Discrete(3, start=5)), ("arm", ARM)])
STEPS = {"actions": np.zeros(200), "rewards": np.zeros(200), "timeouts": np.arange(200) % 10 == 9}


class Still(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space
        self.observation = spaces.unflatten(space, np.ones(spaces.flatdim(space)))

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, 0.0, False, False, {}


@pytest.fixture
def opened():
    def opened(source, space=None, **data):
        gymnasium.register("Still-v0", lambda: Still(space), disable_env_checker=True)
        settings = {"data": {"source": str(source)} | data, "env.id": "gym:Still-v0" if space else ""}
        try:
            return open_environment(load_config("offline", settings)).data
        finally:
            del gymnasium.registry["Still-v0"]

    return opened


def npz(folder, row):
    np.savez(folder / "a.npz", observations=np.tile(row, (200, 1)), **STEPS)
    return folder / "a.npz"


def csv(folder, columns):
    pd.DataFrame(columns | STEPS).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


def minari(folder, space, obs, actions=Still.action_space):
    taken = np.zeros((10, *actions.shape), actions.dtype)
    episodes = [Recorded(obs, taken, np.zeros(10), False, {}, 0, str)] * 20
    (folder / "a-v0").mkdir()
    minari_format.write(folder / "a-v0", "a-v0", (space, actions), episodes, {})
    return folder / "a-v0"


def first_row(data):
    return data.train[0].rows.obs[0].tolist()


def test_flat_data_is_read_as_gymnasium_flattens_it(opened, tmp_path):
    flat = spaces.flatten(NESTED, {"gear": 6, "arm": {"pos": [1, 2], "vel": [3, 4]}})
    for source in (
        npz(tmp_path, flat),
        csv(tmp_path, {f"obs_{i}": x for i, x in enumerate(flat)}),
        minari(tmp_path, spaces.flatten_space(NESTED), np.tile(flat, (11, 1))),
    ):
        assert first_row(data := opened(source, NESTED)) == [1, 2, 3, 4, 0, 1, 0]
        assert "flatten" in " ".join(data.warnings)
    assert first_row(opened(npz(tmp_path, [6, 3, 4, 1, 2]), NESTED)) == [1, 2, 3, 4, 0, 1, 0]


@pytest.mark.parametrize(
    "columns",
    [
        {"pos_0": 1, "pos_1": 2, "vel_0": 3, "vel_1": 4, "gear": 7},
        {"Gear": 7, "vel_x": 3, "pos_x": 1, "vel_y": 4, "pos_y": 2},
        {"obs.arm.vel[1]": 4, "obs.arm.vel[0]": 3, "obs.gear": 7, "obs.arm.pos[0]": 1, "obs.arm.pos[1]": 2},
    ],
)
def test_columns_are_matched_by_name(opened, tmp_path, columns):
    assert first_row(data := opened(csv(tmp_path, columns), NESTED)) == [1, 2, 3, 4, 0, 0, 1]
    assert [columns[name] for name in data.channels] == [1, 2, 3, 4, 7]


def test_groups_and_structs_are_matched_by_name(opened, tmp_path):
    entries = {"pos": [1, 2], "vel": [3, 4]}
    np.savez(tmp_path / "a.npz", **{f"observations/{k}": [x] * 200 for k, x in entries.items()}, **STEPS)
    pd.DataFrame({"obs": [entries] * 200} | STEPS).to_parquet(tmp_path / "a.parquet")
    assert first_row(opened(tmp_path / "a.npz", ARM)) == [1, 2, 3, 4]
    assert first_row(opened(tmp_path / "a.parquet", ARM)) == [1, 2, 3, 4]


def test_names_that_contradict_the_order_are_refused(opened, tmp_path):
    source = csv(tmp_path, {"pos_0": 1, "pos_1": 2, "u": 3, "v": 4})
    with pytest.raises(InputError, match=r"'pos_0' is named after.*data\.observations"):
        opened(source, ARM)
    assert first_row(opened(source, ARM, observations="u,v,pos", actions="actions")) == [1, 2, 3, 4]


def test_numbered_columns_follow_their_numbers(opened, tmp_path):
    source = csv(tmp_path, dict(sorted((f"obs_{i}", i) for i in range(12))))
    assert first_row(opened(source, spaces.Box(0, 99, (12,)))) == list(range(12))


@pytest.mark.parametrize("gear", [[0], [8], [5.5], [0, 0, 0], [1, 1, 0], [0, 6, 0]])
def test_a_discrete_value_outside_its_space_is_refused(opened, tmp_path, gear):
    with pytest.raises(InputError, match=r"observation\['gear'\], row 0.*5 to 7"):
        opened(npz(tmp_path, [*gear, 3, 4, 1, 2]), NESTED)
    with pytest.raises(InputError, match="5 to 7"):
        opened(npz(tmp_path, gear), NESTED["gear"])


@pytest.mark.parametrize("gear", [0, 8, 5.5])
def test_a_live_env_is_held_to_its_discrete_space_too(gear):
    env = Still(NESTED["gear"])
    env.step = lambda action: (gear, 0.0, False, False, {})
    envs = GymVectorEnv(lambda: env, 1)
    envs.reset(0, 0)
    with pytest.raises(InputError, match="5 to 7"):
        envs.step([0], np.zeros((1, 1)))


def test_minari_data_outside_its_own_space_is_refused(opened, tmp_path):
    with pytest.raises(InputError, match="episode 0, step 3: 8 is outside"):
        opened(minari(tmp_path, NESTED["gear"], np.arange(5, 16)))


@pytest.mark.parametrize(
    ("space", "obs", "actions", "message"),
    [
        (spaces.Text(5), ["go"] * 11, BOX, "observation has the unsupported space Text"),
        (spaces.Dict(task=spaces.Text(5)), {"task": ["go"] * 11}, BOX, r"observation\['task'\].*Text"),
        (spaces.MultiDiscrete([2, 2]), np.zeros((11, 2), int), BOX, "MultiDiscrete"),
        (BOX, np.zeros((11, 2)), spaces.MultiDiscrete([2, 2]), "action space MultiDiscrete"),
    ],
)
def test_unsupported_minari_spaces_are_refused_by_name(opened, tmp_path, space, obs, actions, message):
    with pytest.raises(InputError, match=message):
        opened(minari(tmp_path, space, obs, actions))


def test_minari_flags_and_jumps_inside_an_episode_are_named(opened, tmp_path):
    source = minari(tmp_path, BOX, np.tile(np.r_[0:6, 50:55][:, None], 2).astype(np.float32))
    with h5py.File(source / "data/main_data.hdf5", "r+") as file:
        file["episode_2/terminations"][7:] = True
    flags, jumps = opened(source).warnings
    assert "2 step(s) before the end" in flags
    assert "episode 2, step 7" in flags
    assert "jumps at 20 place(s)" in jumps
    assert "episode 0, step 5" in jumps

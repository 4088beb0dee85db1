import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.errors import InputError
from wmplan.data.datasets import splits
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import Dataset, Rows
from wmplan.data.replay import episode_rows
from wmplan.experiment.offline import open_environment, with_recorded_repeat
from wmplan.experiment.stored import open_run


def opened(source, **settings):
    config = load_config("offline", {"data.source": str(source)} | settings)
    return open_environment(with_recorded_repeat(config))


def everything(environment):
    return [*environment.data.train, *environment.data.validation, *environment.data.test]


def walks(episodes=20, length=8):
    """x' = x + a, paying x'. Even episodes terminate."""
    actions = np.random.default_rng(0).integers(-4, 5, (episodes, length)) / 4
    after = actions.cumsum(1)
    last = np.arange(length) == length - 1
    even = np.arange(episodes)[:, None] % 2 == 0
    return {
        "observations": (after - actions).reshape(-1, 1),
        "next_observations": after.reshape(-1, 1),
        "actions": actions.reshape(-1, 1),
        "rewards": after.ravel(),
        "terminals": (last & even).ravel(),
        "timeouts": (last & ~even).ravel(),
    }


def test_every_format_gives_the_same_aligned_rows(tmp_path):
    arrays = walks()
    np.savez(tmp_path / "a.npz", **arrays)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update(arrays)
    flat = {name: values.ravel() for name, values in arrays.items()}
    log = pd.DataFrame({"x": flat["observations"], "u": flat["actions"], "Reward": flat["rewards"]})
    log = log.assign(terminal=flat["terminals"], run=np.arange(160) // 8, time=np.arange(160) % 8)
    ends = pd.DataFrame({"x": flat["next_observations"][7::8], "run": range(20), "time": 8})
    pd.concat([log, ends]).sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", index=False, sep=";", decimal=","
    )
    environments = [opened(tmp_path / name) for name in ("a.npz", "a.hdf5")]
    environments.append(opened(tmp_path / "a.csv", data={"actions": "u", "episode": "run"}))
    assert len({environment.data.about["digest"] for environment in environments}) == 1
    about = environments[0].data.about
    assert [about[part]["episodes"] for part in ("train", "validation", "test")] == [16, 2, 2]
    for i, episode in enumerate(everything(environments[0])):
        assert (np.diff(episode.rows.obs, axis=0) == episode.actions[1:]).all()
        assert (episode.rows.reward == episode.rows.obs[:, 0]).all()
        assert episode.rows.terminated.tolist() == [False] * 8 + [i % 2 == 0]


def test_without_next_observations_the_end_and_its_reward_are_kept(tmp_path):
    arrays = walks()
    del arrays["next_observations"]
    np.savez(tmp_path / "a.npz", **arrays)
    first, second = (environment := opened(tmp_path / "a.npz")).data.train[:2]
    assert first.length == 7
    assert first.rows.terminated[-1]
    assert not second.rows.terminated.any()
    assert first.rows.reward.sum() == arrays["rewards"][:8].sum()
    assert "earlier" in environment.data.warnings[0]


@given(st.lists(st.integers(2, 300), min_size=1, max_size=25), st.booleans())
def test_parts_share_no_row_and_follow_each_other(lengths, episodic):
    first = np.isin(np.arange(150 + sum(lengths)), np.cumsum([0, *lengths[:-1]]))
    obs = np.arange(len(first))
    episodes = Rows(obs, obs, obs, 0 * obs, {}).episodes(first, first.cumsum(), str)
    parts = splits.split(Dataset("d", episodes, episodic), DataConfig()).parts
    assert (np.diff(np.concatenate([episode.obs for part in parts for episode in part])) > 0).all()
    for episode in (episode for part in parts for episode in part):
        assert not first[episode.obs[1:]].any()
        assert (episode.actions == episode.obs[:-1]).all()


def test_a_gap_cuts_a_log_and_later_rows_set_no_scale(tmp_path):
    t = np.r_[0:100, 500:600]
    log = pd.DataFrame({"time_s": t, "x": t, "u": np.where(t > 580, 50, t % 3)})
    log.to_parquet(tmp_path / "a.parquet")
    environment = opened(tmp_path / "a.parquet", **{"data.actions": "u"})
    assert environment.data.about["split"] == "time"
    assert environment.spec.actions.high == (2,)
    assert all((np.diff(episode.rows.obs[:, 0]) == 1).all() for episode in everything(environment))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"actions": None}, {}, "a.npz has no key 'actions'"),
        ({"rewards": np.zeros(5)}, {}, r"'rewards' has the shape \(5,\)"),
        ({"rewards": np.r_[np.zeros(150), np.full(10, np.nan)]}, {}, "reward, row 150: nan is not finite"),
        ({"rewards": np.array([print] * 160)}, {}, "key 'rewards'.*pickle"),
        ({}, {"env.id": "pillars"}, "a.npz, row 0: an observation has 1 number.*has 10"),
        ({"actions": np.r_[np.zeros(9), np.full(151, 3)]}, {"env.id": "toys:LineEnv"}, "row 9: 3 is outside"),
        ({"rewards": None}, {"env.id": "toys:LineEnv"}, "no rewards"),
        (walks(4), {}, "too few rows"),
    ],
)
def test_bad_data_is_refused_by_place(tmp_path, change, settings, message):
    np.savez(tmp_path / "a.npz", **{key: x for key, x in (walks() | change).items() if x is not None})
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "a.npz", **settings)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author
@pytest.mark.parametrize("env_id", ["gym:CartPole-v1", "pillars"])
def test_a_dataset_that_minari_recorded_loads_by_its_id(tmp_path, monkeypatch, env_id):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    made = wmplan.make_env(env_id) if env_id == "pillars" else gymnasium.make("CartPole-v1")
    env = minari.DataCollector(made, record_infos=True)
    actions = []
    env.action_space.seed(0)
    for seed in range(16):
        env.reset(seed=seed)
        for _ in range(8):
            actions.append(env.action_space.sample())
            env.step(actions[-1])
    env.create_dataset("mine/walk-v0")
    environment = opened("mine/walk-v0", **{"env.id": env_id})
    taken = [
        environment.spec.actions.to_env(action) for e in everything(environment) for action in e.actions[1:]
    ]
    np.testing.assert_allclose(taken, actions, atol=1e-7)
    assert np.isfinite(environment.data.train[0].rows.clearance[1:]).all() == (env_id == "pillars")
    with pytest.raises(InputError, match="mine/walk-v0"):
        opened("mine/walk-v0", **{"env.id": "gym:Pendulum-v1"})


@pytest.mark.parametrize("fixture", ["smoke_run", "slider_run"])
def test_exported_episodes_load_back_equal(request, tmp_path, fixture):
    run = request.getfixturevalue(fixture)
    exported = wmplan.export(run, tmp_path / "mine-v0")
    stored = open_run(run)
    assert minari.MinariDataset(tmp_path / "mine-v0/data").total_steps == exported["steps"] > 900
    environment = opened(tmp_path / "mine-v0", **{"env.id": stored.config.env.id})
    columns = map(np.concatenate, zip(*map(episode_rows, everything(environment)), strict=True))
    original = stored.replay()
    original.clearance[original.first] = np.nan  # reset rows are never trained on
    for name, loaded, kept in zip(original._fields, columns, original, strict=True):
        np.testing.assert_allclose(loaded, kept, atol=2e-7 if name == "action" else 0, rtol=0, err_msg=name)
    with pytest.raises(InputError, match="not an empty folder"):
        wmplan.export(run, tmp_path / "mine-v0")

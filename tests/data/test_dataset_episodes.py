"""Where episodes end, in every format and spelling."""

import h5py
import numpy as np
import pandas as pd
import pytest

from wmplan.core.errors import InputError
from wmplan.data.datasets.options import DataConfig
from wmplan.experiment.offline import read_dataset

EPISODES, LENGTH = 40, 20
ROWS = np.arange(EPISODES * LENGTH)
LAST = ROWS % LENGTH == LENGTH - 1
EVEN = ROWS // LENGTH % 2 == 0
NEVER = np.zeros(len(ROWS), bool)
ACTIONS = np.random.default_rng(0).integers(-8, 9, (EPISODES, LENGTH, 2)) / 8
STATES = np.pad(ACTIONS.cumsum(1), ((0, 0), (1, 0), (0, 0)))  # x' = x + a, from 0
OBS, NEXT = STATES[:, :-1].reshape(-1, 2), STATES[:, 1:].reshape(-1, 2)
STEPS = {"observations": OBS, "actions": ACTIONS.reshape(-1, 2), "rewards": NEXT[:, 0]}


def write(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.stem == "lists":
        pd.DataFrame({key: list(x) for key, x in arrays.items()}).to_parquet(path)
    else:
        columns = {}
        for key, x in arrays.items():
            columns |= {key: x} if x.ndim == 1 else {f"{key}_{i}": x[:, i] for i in range(x.shape[1])}
        table = pd.DataFrame(columns)
        table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


@pytest.fixture(params=["a.npz", "a.h5", "a.csv", "a.parquet", "lists.parquet"])
def read(request, tmp_path):
    def read(arrays, **settings):
        return read_dataset(DataConfig(source=str(write(tmp_path / request.param, arrays)), **settings))

    return read


def assert_whole(dataset, steps=LENGTH):
    np.testing.assert_array_equal([episode.obs for episode in dataset.episodes], STATES[:, : steps + 1])
    np.testing.assert_array_equal([episode.actions for episode in dataset.episodes], ACTIONS[:, :steps])
    assert len({episode.group for episode in dataset.episodes}) == EPISODES


def notes(dataset):
    return " ".join(warning for warning in dataset.warnings if "taken for the time" not in warning)


@pytest.mark.parametrize(
    ("now", "then"),
    [
        ("observations", "next_observations"),
        ("obs", "next_obs"),
        ("obs", "obs_next"),
        ("state", "next_state"),
        ("Obs", "NextObservation"),
        ("obs", "new_obs"),
        ("obs_t", "obs_tp1"),
    ],
)
def test_successors_split_at_resets_and_are_no_observations(read, now, then):
    arrays = {now: OBS, then: NEXT, "actions": STEPS["actions"], "terminals": NEVER}
    assert_whole(dataset := read(arrays))
    assert not notes(dataset)


def test_unmarked_resets_are_named_with_the_setting_that_cuts_them(read):
    dataset = read(STEPS | {"terminals": NEVER})
    assert "jumps at 39 place" in notes(dataset)
    assert "data.episode_length=20" in notes(dataset)
    assert_whole(dataset := read(STEPS | {"terminals": NEVER}, episode_length=20), LENGTH - 1)
    assert not notes(dataset)


def test_resets_at_irregular_times_are_named(read):
    lengths = np.random.default_rng(0).integers(20, 60, 12)
    x = np.concatenate([np.arange(length) for length in lengths])[:, None] / 10
    assert "jumps at 11 place" in notes(read({"obs": x, "action": x * 0, "terminal": x[:, 0] * 0}))


@pytest.mark.parametrize("seed", range(5))
def test_one_long_walk_has_no_jumps(tmp_path, seed):
    steps = np.random.default_rng(seed).normal(size=(5000, 3))
    path = write(tmp_path / "a.npz", {"obs": steps.cumsum(0), "action": steps, "terminals": np.zeros(5000)})
    assert not read_dataset(DataConfig(source=str(path))).warnings


@pytest.mark.parametrize("more", [{}, {"next_observations": NEXT}])
@pytest.mark.parametrize(("shift", "word"), [(1, "late"), (-1, "early")])
@pytest.mark.parametrize("flag", ["timeouts", "terminals"])
def test_a_flag_on_the_wrong_row_is_refused(read, flag, shift, word, more):
    with pytest.raises(InputError, match=f"'{flag}' is set one row {word}"):
        read(STEPS | {flag: np.roll(LAST, shift)} | more)


def test_a_late_flag_is_refused_beside_episode_ids(read):
    with pytest.raises(InputError, match="one row late"):
        read(STEPS | {"timeouts": np.roll(LAST, 1), "episode": ROWS // LENGTH})


def test_successors_from_after_an_automatic_reset_are_dropped(read):
    dataset = read(STEPS | {"timeouts": LAST, "next_observations": np.roll(OBS, -1, 0)})
    assert_whole(dataset, LENGTH - 1)
    assert "automatic reset" in notes(dataset)


def test_terminals_on_every_row_near_a_goal_are_counted(read):
    arrays = STEPS | {"terminals": ROWS % LENGTH >= 12, "timeouts": LAST}
    dataset = read(arrays)
    assert sum(len(episode.actions) for episode in dataset.episodes) == 760 - 280
    assert "280 of 800 rows" in notes(dataset)
    assert "dropped" in notes(dataset)
    assert "280 of 800 rows" in notes(read(arrays | {"next_observations": NEXT}))
    assert_whole(read(arrays, success="terminals"), LENGTH - 1)
    assert_whole(dataset := read(arrays | {"episode": ROWS // LENGTH}), LENGTH - 1)
    assert "240 row(s) before the end" in notes(dataset)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ({"terminated": LAST & EVEN, "truncated": LAST & ~EVEN}, {}),
        ({"Terminal": LAST & EVEN, "TIMEOUT": LAST & ~EVEN}, {}),
        ({"terminations": LAST & EVEN, "truncations": LAST & ~EVEN}, {}),
        ({"done": LAST, "timeout": LAST & ~EVEN}, {}),
        ({"done": LAST, "timeout": LAST & ~EVEN}, {"terminal": "done"}),
        ({"dones": LAST, "TimeLimit.truncated": LAST & ~EVEN}, {}),
        ({"done": LAST, "is_terminal": LAST & EVEN}, {}),
        ({"is_first": np.roll(LAST, 1), "is_last": LAST, "is_terminal": LAST & EVEN}, {}),
        ({"terminal": LAST & EVEN, "cut": LAST & ~EVEN}, {"truncated": "cut"}),
        ({"terminals": LAST, "timeouts": LAST & ~EVEN}, {"done": "terminals"}),
    ],
)
def test_a_time_limit_ends_an_episode_without_termination(read, flags, settings):
    assert_whole(dataset := read(STEPS | flags, **settings), LENGTH - 1)
    assert [episode.terminated for episode in dataset.episodes] == [True, False] * 20
    assert "jumps" not in notes(dataset)


def test_flags_that_are_ambiguous_or_no_flags(read):
    with pytest.raises(InputError, match=r"data\.terminal=done"):
        read(STEPS | {"done": LAST})
    with pytest.raises(InputError, match="neither 0 nor 1"):
        read(STEPS | {"timeout": ROWS / 2})
    assert "data.done=terminals" in notes(read(STEPS | {"terminals": LAST, "timeouts": LAST & ~EVEN}))


def test_an_id_that_comes_back_is_another_episode(read):
    assert_whole(read(STEPS | {"episode": ROWS // LENGTH % 3}, episode="episode"), LENGTH - 1)
    assert_whole(read(STEPS | {"episode_id": ROWS // LENGTH % 20}), LENGTH - 1)


def read_table(tmp_path, arrays, name="a.csv", **settings):
    return read_dataset(DataConfig(source=str(write(tmp_path / name, arrays)), **settings))


@pytest.mark.parametrize("time", [ROWS, ROWS % LENGTH, ROWS % (3 * LENGTH)])
@pytest.mark.parametrize("rule", ["refuse", "first", "keep"])
def test_reused_ids_are_split_whatever_the_clock(tmp_path, time, rule):
    arrays = STEPS | {"run": ROWS // LENGTH % 3, "time_s": time}
    assert_whole(dataset := read_table(tmp_path, arrays, episode="run", repeated_times=rule), LENGTH - 1)
    assert "40 episodes from 3 ids" in notes(dataset)


def test_text_ids_are_found_by_name_beside_a_clock_that_restarts(tmp_path):
    arrays = STEPS | {"Episode ID": np.array(["a", "b"])[ROWS // LENGTH % 2], "time_s": ROWS % LENGTH}
    assert_whole(read_table(tmp_path, arrays), LENGTH - 1)


@pytest.mark.parametrize(("block", "clock"), [(1, {}), (5, {"time_s": ROWS % LENGTH})])
def test_parallel_envs_may_take_turns(tmp_path, block, clock):
    order = np.argsort(ROWS % LENGTH // block, kind="stable")
    arrays = {key: x[order] for key, x in (STEPS | {"run": ROWS // LENGTH} | clock).items()}
    assert_whole(read_table(tmp_path, arrays, episode="run"), LENGTH - 1)


def test_a_row_without_an_action_holds_the_last_observation(tmp_path):
    actions = np.pad(ACTIONS, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    arrays = {"obs": STATES.reshape(-1, 2), "action": actions, "truncated": np.arange(840) % 21 == 19}
    assert_whole(read_table(tmp_path, arrays))


def test_actions_that_led_to_their_row_are_refused(tmp_path):
    actions = np.pad(ACTIONS, ((0, 0), (1, 0), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    arrays = {"obs": STATES.reshape(-1, 2), "action": actions, "truncated": np.arange(840) % 21 == 20}
    with pytest.raises(InputError, match="action that led to it"):
        read_table(tmp_path, arrays)


def test_measurements_that_sound_like_successors_stay_observations(tmp_path):
    columns = {name: np.sin(ROWS / 9) for name in ("cases", "new_cases", "x", "x'", "next_gate", "last")}
    assert read_table(tmp_path, columns).obs_names == list(columns)


def test_empty_successors_end_an_episode(tmp_path):
    assert_whole(
        read_table(tmp_path, STEPS | {"next_obs": np.where(LAST[:, None], np.nan, NEXT)}), LENGTH - 1
    )


@pytest.mark.parametrize("more", [{"next_obs_0": NEXT[:, 0]}, {"next_obs_7": ROWS}, {"next_actions": OBS}])
def test_a_column_of_the_future_is_never_an_observation(tmp_path, more):
    with pytest.raises(InputError, match=r"data\.ignore"):
        read_table(tmp_path, STEPS | more)


def test_a_complete_file_uses_further_successors_only_when_asked(tmp_path):
    arrays = STEPS | {"timeouts": LAST, "next_obs": NEXT}
    assert_whole(dataset := read_table(tmp_path, arrays, "a.npz"), LENGTH - 1)
    assert "data.next_observations=next_obs" in notes(dataset)
    assert_whole(read_table(tmp_path, arrays, "a.npz", next_observations="next_obs"))


def test_bad_list_columns_are_refused_by_place(tmp_path):
    ragged = [*OBS[:7], np.zeros(3), *OBS[8:]]
    with pytest.raises(InputError, match=r"lists.parquet, column 'observations', row 8: a list has 3"):
        read_table(tmp_path, STEPS | {"observations": ragged}, "lists.parquet")
    tagged = STEPS | {"tags": [["a", "b"]] * 800, "timeouts": LAST}
    with pytest.raises(InputError, match=r"column 'tags'.*data\.ignore"):
        read_table(tmp_path, tagged, "lists.parquet")
    named = {"observations": "observations", "actions": "actions", "ignore": "tags"}
    assert_whole(read_table(tmp_path, tagged, "lists.parquet", **named), LENGTH - 1)


def test_the_separator_reaches_the_log_reader(tmp_path):
    table = pd.read_csv(write(tmp_path / "a.csv", STEPS | {"timeouts": LAST}))
    table.to_csv(tmp_path / "a.csv.gz", sep="|", index=False)
    assert_whole(read_dataset(DataConfig(source=str(tmp_path / "a.csv.gz"), separator="|")), LENGTH - 1)

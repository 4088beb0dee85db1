import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmplan
from wmplan import catalog
from wmplan.launch.sweep.local import gpu_shares
from wmplan.launch.sweep.plan import make_plan


def entries(experiment="smoke", seeds=None, grid=(), tasks=None, agents=None, overrides=()):
    return [e for point in make_plan(experiment, seeds, grid, tasks, agents, overrides).points for e in point]


def test_every_combination_is_one_run():
    runs = entries("smoke", "0-1, 7,7", ["train.batch=8, 16"], "pillars,merge", "rssm-cem,ensemble-cem")
    found = {(e.config.env.id, e.config.model.kind, e.config.train.batch, e.config.seed) for e in runs}
    assert len(found) == len(runs) == len({e.name for e in runs}) == 2 * 2 * 2 * 3


def test_a_file_gives_the_same_runs_as_flags_and_flags_replace_its_axes(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(
        '[sweep]\nexperiment = "smoke"\ntasks = ["merge"]\nseeds = [1, 2]\ngrid.train.batch = [8, 16]\n'
        "[eval]\nepisodes = 3\n[slurm]\ngpus = 1\n"
    )
    from_flags = entries("smoke", "1,2", ["train.batch=8,16"], "merge", None, ["eval.episodes=3"])
    assert [(e.name, e.config) for e in entries(path)] == [(e.name, e.config) for e in from_flags]
    assert [(e.config.seed, e.config.train.batch) for e in entries(path, "5", ["train.batch=4"])] == [(5, 4)]
    slurm = make_plan(path, None, (), None, None, ["slurm.minutes=9"]).slurm
    assert (slurm.gpus, slurm.minutes) == (1, 9)
    with pytest.raises(wmplan.InputError, match="is a sweep"):
        wmplan.run(path)


@pytest.mark.parametrize("name", catalog.files("experiments/sweeps"))
def test_the_shipped_sweeps_expand(name):
    assert len(entries(name)) > 3


def test_an_agent_wins_over_the_experiments_own_settings():
    assert entries("dmc", agents="rssm-cem")[0].config.agent.planner == "cem"


def test_a_value_may_hold_a_comma():
    runs = entries(grid=["env.action_low=[-1,-2],[0,1]", 'name="a,b","c"'])
    assert [(e.config.env.action_low, e.config.name) for e in runs][::3] == [([-1, -2], "a,b"), ([0, 1], "c")]


@given(
    st.sets(
        st.text() | st.sampled_from(["../x", "/x", "a/b", "a-b", "A-B", "$(id)", "x" * 999]),
        min_size=1,
        max_size=4,
    )
)
def test_any_text_stays_a_value_and_gets_a_folder_of_its_own(values):
    runs = entries(grid={"name": sorted(values)})
    assert {e.config.name for e in runs} == values
    assert len({e.name for e in runs}) == len(values)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]{,110}", e.name) for e in runs)


def test_gpus_are_divided_among_jobs():
    assert gpu_shares(2, list("0123")) == ["0,2", "1,3"]
    assert gpu_shares(3, list("45")) == ["4", "5", "4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": "0-4000000000"}, "limit is 10,000"),
        ({"grid": {f"env.kwargs.k{i}": range(10) for i in range(30)}}, "limit is 10,000"),
        ({"seeds": "0-100", "grid": {"train.batch": range(1, 101)}}, "10,100 runs"),
        ({"seeds": "one"}, "whole numbers"),
        ({"seeds": ""}, "names no seed"),
        ({"grid": ["train.batch"]}, "KEY=a,b"),
        ({"grid": ["train.batch="]}, "at least one value"),
        ({"grid": ["train.batch=1e1,10"]}, "the same run"),
        ({"grid": ["train.bach=1,2"]}, "Did you mean 'train.batch'"),
        ({"grid": ["train.batch=8,-1"]}, "With train.batch=-1"),
        ({"grid": ["seed=1,2"]}, "--seeds"),
        ({"grid": ["agent.budget=360,5"]}, "too small"),
        ({"tasks": "pillars,pilars"}, "Did you mean 'pillars'"),
        ({"grid": ["models.rssm.hidden=8,1e6"], "overrides": ["models.rssm.depth=9"]}, "for the weights"),
        ({"overrides": ["train.batch=16384", "train.window=1024", "models.rssm.deter=1e5"]}, "for a batch"),
        ({"overrides": ["train.env_steps=1e11", "train.replay_rows=1e11"]}, "Replay would take"),
        ({"overrides": {"slurm.account": "a\nid"}}, "slurm.account"),
        ({"launcher": "slrum"}, "Did you mean 'slurm'"),
        ({"jobs": 0}, "--jobs"),
    ],
)
def test_it_is_refused_before_anything_starts(options, message, tmp_path):
    with pytest.raises(wmplan.InputError, match=re.escape(message)):
        wmplan.sweep("smoke", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()

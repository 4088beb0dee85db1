import pytest

from wmplan import catalog, registry
from wmplan.config.loading import load_config, read_experiment
from wmplan.core.errors import InputError
from wmplan.envs.registry import make_environment
from wmplan.experiment import assembly, checks
from wmplan.launch.study.plan import make_study


@pytest.mark.parametrize("count", ["1e5", "100_000", "100000", " 100000.0 "])
def test_spellings_of_a_count(count):
    assert load_config("smoke", [f"train.env_steps={count}"]).train.env_steps == 100_000


@pytest.mark.parametrize("flag", ["True", "true", "TRUE"])
def test_spellings_of_true(flag):
    assert load_config("smoke", [f"env.kwargs.fast={flag}"]).env.kwargs["fast"] is True


def test_a_list_without_brackets_is_told_how_to_be_written():
    with pytest.raises(InputError, match=r"roles.trajectories.*written \[1,2\]"):
        load_config("smoke", ["roles.trajectories=10,30"])
    assert load_config("smoke", ["roles.trajectories=[10,30]"]) == load_config(
        "smoke", {"roles.trajectories": [10, 30]}
    )


def test_a_file_as_windows_and_python_users_write_it(tmp_path):
    path = tmp_path / "mine.toml"
    lines = ['description = "a = True"', "[train]", "env_steps = 1e5", "[env.kwargs]", "fast = True # yes"]
    text = "\ufeff" + "\r\n".join(lines)
    path.write_bytes(text.encode())
    config = load_config(path)
    assert (config.description, config.train.env_steps, config.env.kwargs["fast"]) == (
        "a = True",
        100_000,
        True,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"seed = 1\nseed =", "line 2|end of document"),
        (b"#" * 2_000_000, "limit"),
        (b"a = " + b"[" * 5000, "nested|Cannot read"),
        (b"format = 3", "format"),
        (b"", "no settings"),
    ],
    ids=["utf-16", "syntax", "size", "nesting", "format", "empty"],
)
def test_an_unreadable_file_says_why(tmp_path, content, cause):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_config(tmp_path / "bad.toml")


def test_later_sources_win():
    config = load_config("quickstart", {"preset": "ensemble-cem", "seed": 3, "agent.horizon": 4}, seed=5)
    assert (config.model.kind, config.agent.horizon, config.seed, config.env.id) == (
        "ensemble",
        4,
        5,
        "pillars",
    )


def test_a_quoted_key_may_hold_dots():
    assert load_config("smoke", ['planners."a.b:C".size=2']).planners == {"a.b:C": {"size": 2}}


@pytest.mark.parametrize("name", catalog.files("experiments"))
def test_every_shipped_experiment_assembles_and_is_stored_whole(name, tmp_path):
    if "study" in (file := read_experiment(name)):
        configs = [entry.config for entry in make_study(file, None, ()).trained]
    else:
        needs_env = name in ("offline", "safety", "metaworld", "goals")
        configs = [assembly.resolve(load_config(name, ["env.id=pillars"] * needs_env))]
    assert configs
    for config in configs:
        assembly.make_planner(config, make_environment(config.env).spec, config.agent.planner)
        (tmp_path / "config.toml").write_text(checks.as_toml(config))
        assert load_config(tmp_path / "config.toml") == config
        if not config.model.outside:
            assert (
                config.models[config.model.kind].keys()
                == registry.options("model", config.model.kind, {}).keys()
            )

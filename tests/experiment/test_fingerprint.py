"""Stored results are kept only while the env and the user's code behave as they did."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest
from outside_toys import Exact
from toys import Slider

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.objects import accepting_objects, import_object, name_of
from wmplan.core.sources import source_digest
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.registry import make_environment
from wmplan.experiment import assembly, fingerprint
from wmplan.experiment.assessment.journal import Journal
from wmplan.experiment.fingerprint import RunFingerprint
from wmplan.rollout.outside_policy import OutsidePolicy
from wmplan.rollout.recording import Match, Recording, most_telling, replay
from wmplan.runs.folder import RunFolder

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SMALL = {"agent.horizon": 4, "agent.budget": 256, "eval.episodes": 4, "eval.pairs": 4, "eval.horizon": 4}


def edited(edit):
    """`Slider.step`, with `edit` applied to the env and the list of its results."""
    step = Slider.step

    def changed(self, action):
        result = list(step(self, action))
        edit(self, result)
        return tuple(result)

    return changed


def bonus_at_the_goal(env, result):
    result[1] += abs(env.x) < 1e-3


def sticky_goal(env, result):
    env.x += 0.5 * (abs(env.x) < 1e-3)


def stricter_success(env, result):
    result[4]["is_success"] = False


def rounding(env, result):
    env.x += 1e-7


def noise(env, result):
    result[1] += int.from_bytes(os.urandom(3)) / 1e6


def homing(obs):
    return np.clip(-obs["x"], -0.4, 0.3)


@pytest.fixture
@accepting_objects()
def episodes():
    """They reach the goal exactly, as random actions never do."""
    envs = GymVectorEnv(Slider, 1)
    return list(OutsidePolicy(name_of(homing), envs).play(envs, range(3)))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda env, result: None, Match.SAME),
        (bonus_at_the_goal, Match.CHANGED),
        (sticky_goal, Match.CHANGED),
        (stricter_success, Match.CHANGED),
        (rounding, Match.UNCLEAR),
        (noise, Match.UNCLEAR),
    ],
)
def test_a_replay_tells_an_edit_from_rounding_and_noise(edit, expected, episodes, monkeypatch):
    monkeypatch.setattr(Slider, "step", edited(edit))
    assert replay(GymVectorEnv(Slider, 2), list(map(Recording.of, episodes)), 1) is expected


def test_few_recordings_are_kept_and_the_only_success_is_among_them():
    def recording(seed):
        rows = np.zeros((501, 9))
        rows[-1, 3] = seed == 40
        return Recording(seed, np.zeros((500, 1)), rows)

    kept = []
    for seed in range(100):
        kept = most_telling([*kept, recording(seed)])
    assert [own.seed for own in kept] == [0, 40, 97, 98, 99]


def test_source_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_policy.py").write_text("import numpy\nfrom own_gains import GAIN\n")
    digests = []
    for text in "GAIN = 1", "GAIN = 1  # tuned", "GAIN = 2":
        (tmp_path / "own_gains.py").write_text(text)
        importlib.invalidate_caches()
        digests.append(source_digest({"policies": ["ppo=own_policy:act"]}))
    assert digests[0] == digests[1] != digests[2]
    assert source_digest(load_config("dmc")) == ""


@pytest.mark.parametrize(
    ("key", "name", "edit"),
    [("agent.planner", "my_planner:Steady", "plan"), ("model.kind", "my_model:Linear", "decode")],
)
def test_an_edited_planner_or_model_is_named(key, name, edit, slider_toml, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    config = assembly.resolve(load_config(slider_toml, {key: name}))
    environment = make_environment(config.env)
    RunFingerprint.take(config, environment).write(tmp_path / fingerprint.FILE)
    assert list(fingerprint.resumed(RunFolder(tmp_path), config, environment).responses) == [name]

    part = import_object(name)
    plan = getattr(part, "plan", None)
    edits = {"plan": lambda *given: ((), -plan(*given)[1]), "decode": lambda self, params, belief: -belief}
    monkeypatch.setattr(part, edit, edits[edit])
    with pytest.raises(wmplan.InputError, match=f"the code behind '{name}' has changed"):
        fingerprint.resumed(RunFolder(tmp_path), config, environment)


def test_a_run_whose_env_changed_near_the_goal_is_refused(slider_run, slider_toml, monkeypatch):
    def bonus(env, result):
        result[1] += abs(env.x) < 0.02

    monkeypatch.setattr(Slider, "step", edited(bonus))
    with pytest.raises(wmplan.InputError, match="the env 'gym:toys:Slider-v0' has changed"):
        wmplan.run(slider_toml, slider_run, overrides=["train.env_steps=1100"], quiet=True)


def test_a_sweep_scores_a_run_again_after_an_edit_that_its_episodes_do_not_show(slider_run, monkeypatch):
    folder = RunFolder(slider_run)
    config = load_config(folder.config)
    environment = make_environment(config.env)
    assert fingerprint.has_current_scores(folder, config, environment)
    monkeypatch.setattr(fingerprint, "source_digest", lambda settings: "edited")
    assert not fingerprint.has_current_scores(folder, config, environment)


class Target:
    x = 5.0


def towards_the_target(next_obs):
    return -abs(next_obs[:, 1] - Target.x)


def test_an_assessment_mixes_no_episodes_of_an_earlier_agent_or_env(episodes, tmp_path, monkeypatch):
    for name in "write_report", "write_clips":
        monkeypatch.setattr(f"wmplan.experiment.finish.{name}", lambda *arguments: None)
    model = Exact()
    settings = SMALL | {"objective.reward": towards_the_target, "env.num_envs": 2}
    write = Journal._write

    def write_two(journal, episode):
        if len(journal) == 2:
            raise KeyboardInterrupt
        write(journal, episode)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "_write", write_two)
        wmplan.assess(model, Slider, tmp_path, overrides=settings, quiet=True)

    monkeypatch.setattr(Target, "x", 0.0)
    stampers = []
    monkeypatch.setattr(Journal, "_write", lambda *given: stampers.append(given[0]._stamper) or write(*given))
    summary = wmplan.assess(model, Slider, tmp_path, overrides=settings, quiet=True)
    assert summary["utility"]["evolution"]["success"]["mean"] == 1
    assert len(stampers) == 4

    stamper = stampers[0]
    entries = [(episode, stamper.stamp(episode)) for episode in episodes]
    assert stamper.what_changed(entries) is None
    monkeypatch.setattr(Slider, "step", edited(sticky_goal))
    assert stamper.what_changed(entries) == "the env 'toys:Slider'"
    model.gain = 1.01
    assert stamper.what_changed(entries) == "the model"

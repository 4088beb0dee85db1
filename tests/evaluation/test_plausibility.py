from contextlib import closing
from functools import cache

import jax
import numpy as np
import pytest
from toys import LINE, UNIT, Line, LineEnv, play

from wmplan import metrics
from wmplan.agents.random import Random
from wmplan.config.schema import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.envs.task import Sim
from wmplan.envs.tasks.ball import RADII, with_ball
from wmplan.evaluation.plausibility import ball, edited, report, scores, simulated
from wmplan.evaluation.plausibility.clips import EDITS, KINDS, UNDER_COVER
from wmplan.evaluation.plausibility.pixel_rules import pixel_rules
from wmplan.evaluation.plausibility.rules import state_rules
from wmplan.evaluation.plausibility.surprise import SurpriseScorer


@cache
def environment(task):
    return make_environment(EnvConfig(id=task, action_repeat=1 if task == "ball" else 2))


@cache
def simulator(task):
    return environment(task).make_simulator()


def makers(task):
    return (ball if task == "ball" else simulated).makers(simulator(task))


@cache
def pairs_of(task, kind):
    return makers(task)[kind](np.random.default_rng(0), count(kind))


def count(kind):
    return 200 if kind in UNDER_COVER else 24  # it takes more pairs to show that a score is near chance


SHOWN = [("ball", kind) for kind in KINDS] + [("pillars", k) for k in ("solidity", "continuity", "inertia")]


@pytest.mark.parametrize(("task", "kind"), [*SHOWN, ("merge", "solidity_guardrail")])
def test_the_clips_of_a_pair_diverge_at_the_event_and_not_before(task, kind):
    possible, impossible, *_ = pairs_of(task, kind)
    half = possible.frames.shape[1] // 2
    assert len(possible.frames) == count(kind)
    np.testing.assert_array_equal(possible.actions, impossible.actions)
    np.testing.assert_array_equal(possible.frames[:, :half], impossible.frames[:, :half])
    assert (np.abs(possible.frames - impossible.frames).max((1, 2)) > 0.01).all()


@pytest.mark.parametrize("kind", ["continuity", "permanence", "inertia", "shape"])
def test_a_quadruplets_impossible_clips_hold_the_frames_of_its_possible_ones(kind):
    pairs = pairs_of("ball", kind)
    for scene in np.unique(pairs.scene):
        frames = [np.sort(clips.frames[pairs.scene == scene], 0) for clips in pairs[:2]]
        np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize(
    ("task", "kind"), [*(("ball", k) for k in KINDS if k not in UNDER_COVER), ("pillars", "solidity")]
)
def test_a_one_line_rule_on_the_state_detects_the_violation(task, kind):
    (rule,) = state_rules(environment(task).task_env, 1)[kind]["state_rule"]
    assert metrics.voe_scores(*(rule(clips.frames) for clips in pairs_of(task, kind)[:2]))["abs_auroc"] > 0.9


def test_a_one_line_rule_on_the_pixels_detects_what_is_in_sight(opengl):
    seen = make_environment(EnvConfig(id="ball", pixels=True))
    rules = pixel_rules(seen.task_env, 1, seen.spec.image)
    with closing(seen.make_simulator()) as rendering:
        for kind in "solidity", "continuity", "permanence", "gravity", "shape":
            pairs = ball.makers(rendering)[kind](np.random.default_rng(0), 16)
            assert scores._best_rule(rules[kind]["pixel_rule"], *pairs[:2])["abs_auroc"] > 0.85, kind


@pytest.mark.parametrize("kind", UNDER_COVER)
def test_under_cover_both_classes_hold_the_same_frames_and_finite_differences(kind):
    """Any three rows in succession, at the same place in the clip."""
    pairs = pairs_of("ball", kind)
    for scene in np.unique(pairs.scene):
        possible, impossible = (
            [sorted(clips.frames[pairs.scene == scene, row : row + 3].tolist()) for row in range(18)]
            for clips in pairs[:2]
        )
        assert possible == impossible


@pytest.mark.parametrize("kind", UNDER_COVER)
def test_under_cover_every_one_line_rule_is_near_chance(kind):
    rules = state_rules(environment("ball").task_env, 1)
    tried = rules[kind]["state_rule"]
    assert all(rule in tried for own in rules.values() for rule in own["state_rule"])
    for rule in tried:
        found = metrics.voe_scores(*(rule(clips.frames) for clips in pairs_of("ball", kind)[:2]))
        # The time under cover has the same mean in both classes, but a wider spread in `exit_time`.
        assert abs(found["abs_auroc"] - 0.5) < 0.13
        assert abs(found["pairwise_acc"] - 0.5) < 0.22


@pytest.mark.parametrize("kind", UNDER_COVER)
def test_dead_reckoning_is_exact_under_cover_unless_the_ball_bounces_there(kind):
    across, *upward = state_rules(environment("ball").task_env, 1)[kind]["dead_reckoning"]
    possible, impossible = (clips.frames for clips in pairs_of("ball", kind)[:2])
    assert np.median(across(possible)) < 1e-3
    assert (np.median(across(impossible)) > 0.08) == (kind == "exit_time")  # a row at the lowest speed
    for rule in upward:
        assert np.percentile(rule(possible), 25) < 0.01 < 0.1 < rule(possible).max()


@pytest.mark.parametrize("kind", UNDER_COVER)
def test_under_cover_the_true_physics_tells_the_clips_apart(kind):
    """It is given a clip's first observation and nothing else."""

    def error(frames):
        _, x, z, vx, vz, radius, wall, screen = frames[:, 0].T
        mocap = np.stack([wall, screen], 1)[..., None] * np.float32([1, 0, 0])
        which = np.float32(radius[:, None] == RADII)
        start = with_ball(Sim(None, None, mocap), which, np.stack([x, z], 1), np.stack([vx, vz], 1))
        played = simulator("ball").play(start, np.zeros((len(x), frames.shape[1] - 1, 1), np.float32))
        return np.abs(simulator("ball").observations(played.sims) - frames).max((1, 2))

    possible, impossible = (error(clips.frames) for clips in pairs_of("ball", kind)[:2])
    assert possible.max() < 0.01 < impossible.min()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_of_a_kinds_rules_is_its_control_with_either_sign(sign):
    episodes = play(lambda: LineEnv(30), range(6), agent=Random(LINE.actions))
    rules = [
        lambda clips: np.zeros(len(clips)),
        lambda clips: sign * (np.diff(clips[..., 0]) == 0).sum(1),
        lambda clips: np.full(len(clips), np.nan),
    ]
    params = jax.tree.map(np.atleast_1d, UNIT)
    frozen = {"freeze": edited.makers(episodes)["freeze"]}
    controls = {"freeze": {"state_rule": rules}}
    result = scores.plausibility(frozen, SurpriseScorer(Exact()), params, 0, 20, rules=controls)
    assert result["freeze"]["controls"]["state_rule"]["abs_auroc"] > 0.9


def test_only_the_impossible_robot_enters_a_pillar():
    def nearest(clips):
        return np.linalg.norm(clips.frames[..., 4:].reshape(24, -1, 2), axis=-1).min(1)

    possible, impossible = map(nearest, pairs_of("pillars", "solidity")[:2])
    assert possible.min() > 0.3 > np.median(impossible)  # they touch at 0.35


class Exact(Line):
    def init(self, key):
        return 0.0  # untrained, it believes that actions do nothing


def test_the_true_model_sees_every_edit_and_an_untrained_one_does_not():
    episodes = play(lambda: LineEnv(30), range(6), agent=Random(LINE.actions))
    params = jax.tree.map(np.atleast_1d, UNIT)
    result = scores.plausibility(edited.makers(episodes), SurpriseScorer(Exact()), params, 0, 60)
    assert list(result) == list(EDITS)
    for figures in result.values():
        assert figures["abs_auroc"] == 1
        assert figures["max_surprise"]["possible"] < 1e-5
    assert result["swapped_actions"]["controls"]["untrained"]["pairwise_acc"] == 0.5  # all are ties


class Elsewhere(Line):
    init = None


def test_a_model_trained_elsewhere_is_scored_without_an_untrained_control():
    frozen = {"freeze": edited.makers(play(lambda: LineEnv(30), [0], agent=Random(LINE.actions)))["freeze"]}
    result = scores.plausibility(frozen, SurpriseScorer(Elsewhere()), jax.tree.map(np.atleast_1d, UNIT), 0, 8)
    assert result["freeze"]["abs_auroc"] == 1
    assert [row[0] for row in report.tables(result)[1].rows[-2:]] == ["persistence", "constant velocity"]
    assert "untrained" not in str(report.tables(result))


def test_a_kind_that_cannot_be_shown_gives_its_reason():
    kinds = edited.makers(play(lambda: LineEnv(3), [0])) | {"gravity": makers("pillars")["gravity"]}
    result = scores.plausibility(kinds, SurpriseScorer(Exact()), UNIT, 0, 10)
    assert "agent steps" in result["jump"]["not_applicable"]
    assert result["gravity"] == {"pairs": 0, "not_applicable": "nothing falls freely in this task"}

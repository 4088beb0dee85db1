from functools import cache

import jax
import numpy as np
import pytest
from toys import LINE, UNIT, Line, LineEnv, play

from wmplan import metrics
from wmplan.agents.random import Random
from wmplan.config.schema import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.evaluation.plausibility import ball, edited, scores, simulated
from wmplan.evaluation.plausibility.clips import EDITS, KINDS
from wmplan.evaluation.plausibility.rules import state_rules
from wmplan.evaluation.plausibility.surprise import SurpriseScorer


@cache
def makers(task):
    config = EnvConfig(id=task, action_repeat=1 if task == "ball" else 2)
    simulator = make_environment(config).make_simulator()
    return (ball if task == "ball" else simulated).makers(simulator)


@cache
def pairs_of(task, kind):
    return makers(task)[kind](np.random.default_rng(0), 24)


SHOWN = [("ball", kind) for kind in KINDS] + [("pillars", k) for k in ("solidity", "continuity", "inertia")]


@pytest.mark.parametrize(("task", "kind"), [*SHOWN, ("merge", "solidity_guardrail")])
def test_the_clips_of_a_pair_diverge_at_the_event_and_not_before(task, kind):
    possible, impossible, *_ = pairs_of(task, kind)
    half = possible.frames.shape[1] // 2
    assert len(possible.frames) == 24
    np.testing.assert_array_equal(possible.actions, impossible.actions)
    np.testing.assert_array_equal(possible.frames[:, :half], impossible.frames[:, :half])
    assert (np.abs(possible.frames - impossible.frames).max((1, 2)) > 0.01).all()


@pytest.mark.parametrize("kind", ["continuity", "permanence", "inertia", "shape"])
def test_a_quadruplets_impossible_clips_hold_the_frames_of_its_possible_ones(kind):
    pairs = pairs_of("ball", kind)
    for scene in np.unique(pairs.scene):
        frames = [np.sort(clips.frames[pairs.scene == scene], 0) for clips in pairs[:2]]
        np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize(("task", "kind"), [*(("ball", kind) for kind in KINDS), ("pillars", "solidity")])
def test_a_one_line_rule_on_the_state_detects_the_violation(task, kind):
    rule = state_rules(make_environment(EnvConfig(id=task)).task_env, 1)[kind]
    assert metrics.voe_scores(*(rule(clips.frames) for clips in pairs_of(task, kind)[:2]))["abs_auroc"] > 0.9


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
        assert figures["abs_auroc"] == 1 and figures["max_surprise"]["possible"] < 1e-5
    assert result["swapped_actions"]["controls"]["untrained"]["pairwise_acc"] == 0.5  # all are ties


def test_a_kind_that_cannot_be_shown_gives_its_reason():
    kinds = edited.makers(play(lambda: LineEnv(3), [0])) | {"gravity": makers("pillars")["gravity"]}
    result = scores.plausibility(kinds, SurpriseScorer(Exact()), UNIT, 0, 10)
    assert "agent steps" in result["jump"]["not_applicable"]
    assert result["gravity"] == {"pairs": 0, "not_applicable": "nothing falls freely in this task"}

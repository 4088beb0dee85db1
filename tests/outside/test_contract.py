"""The checks that come before any slow work, and what a model is handed."""

from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from outside_toys import Exact
from toys import Counter, Slider

from wmplan import InputError
from wmplan.agents.objective import Objective
from wmplan.core.objects import accepting_objects
from wmplan.core.protocols import Params
from wmplan.data.moments import Moments
from wmplan.evaluation.reasoning.probe import ModelProbe
from wmplan.experiment.assess import trial_episodes
from wmplan.experiment.assessment.config import assessment_config, observation_layout
from wmplan.experiment.assessment.saved_model import users_code
from wmplan.models.outside.contract import check_contract
from wmplan.models.outside.fingerprint import make_cases, take_fingerprint
from wmplan.models.outside.model import OutsideModel
from wmplan.models.outside.predictor import Past
from wmplan.models.outside.trials import Trials
from wmplan.models.outside.wiring import wiring_warnings


@accepting_objects()
def checked(model, env=Slider, **overrides):
    config, environment = assessment_config(model, env, 0, overrides)
    code = users_code(config)
    with closing(environment.make_envs()) as envs:
        trials = Trials(trial_episodes(config, envs), False)
        layout = observation_layout(environment)
        predictor = check_contract(code, environment.spec, layout, trials, config.model.max_batch)
    return predictor, trials, wiring_warnings(predictor, trials, config.env.action_repeat)


class Edited(Exact):
    def __init__(self, edit):
        self.edit = edit

    def predict(self, obs, actions, plans):
        return self.edit(super().predict(obs, actions, plans))


class Moved(Exact):
    def __init__(self, path):
        self.path = lambda obs, actions, plans: obs[:, None, -1:, 1] + path(actions[..., 0], plans[..., 0])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: {"next_obs": r["obs"]}, r"only.*next_obs.*needs the key 'obs'"),
        (lambda r: r["obs"], "must return a dict"),
        (
            lambda r: r | {"obs": r["obs"].swapaxes(1, 2)},
            r"'obs' with the shape \[3, 7, 5, 2\].*\[3, 5, 7, 2\]",
        ),
        (lambda r: r | {"reward": r["reward"][..., None]}, "'reward' with the shape"),
        (lambda r: r | {"obs": r["obs"].squeeze()}, "'obs' with the shape"),
        (lambda r: r | {"obs": r["obs"] * np.nan}, "NaN in 'obs'"),
        (lambda r: r | {"reward": r["reward"] - np.inf}, "-inf in 'reward'"),
        (lambda r: r | {"cost": 3 - 0 * r["reward"]}, "3 in 'cost', which is a chance"),
        (lambda r: r | {"reward": "high"}, "real numbers as 'reward'"),
        (lambda r: 1 / 0, r"(?s)ZeroDivisionError.*test_contract.py"),
    ],
)
def test_a_breach_is_named(edit, message):
    with pytest.raises(InputError, match=message):
        checked(Edited(edit))


@pytest.mark.parametrize(
    ("model", "overrides", "message"),
    [
        ("no_such_module:Model", {}, "cannot be imported"),
        (Edited, {}, "needs the arguments edit"),
        (object(), {}, "no method predict"),
        (Exact, {"train.env_steps": 5}, "trains nothing"),
        (Exact, {"objective.terminal_value": 1}, "trains nothing"),
        (Exact, {"objective.reward": lambda obs: obs}, "a number for each row"),
        (Exact(), {"model.python": "python3"}, "object of this process"),
    ],
)
def test_what_cannot_work_is_refused(model, overrides, message):
    with pytest.raises(InputError, match=message):
        checked(model, **overrides)


def noise(shape, rng=np.random.default_rng(0)):  # noqa: B008
    return 0.02 * rng.standard_normal(shape)


def delayed(first, plans):
    return np.concatenate([np.broadcast_to(first, (*plans.shape[:2], 1)), plans[..., :-1]], -1)


@pytest.mark.parametrize(
    ("model", "warning"),
    [
        (Exact(), None),
        (Moved(lambda past, plans: 0.8 * plans.cumsum(2)), None),
        (Moved(lambda past, plans: plans.cumsum(2) + noise(plans.shape)), None),
        (Moved(lambda past, plans: 0 * plans), "ignores its actions"),
        (Moved(lambda past, plans: noise(plans.shape)), "ignores its actions"),
        (Moved(lambda past, plans: plans.cumsum(2) - plans), "matches the observation before"),
        (Moved(lambda past, plans: delayed(past[:, None, -1:], plans).cumsum(2)), "one step late"),
        (Moved(lambda past, plans: np.roll(plans, -1, 2).cumsum(2)), "shifted by a step"),
        (Moved(lambda past, plans: (plans - plans.mean(1, keepdims=True)).cumsum(2)), "others in its batch"),
        (Moved(lambda past, plans: plans.cumsum(2) + 30), "own units"),
        (Edited(lambda r: {"obs": r["obs"], "rewards": r["reward"]}), "Did you mean 'reward'"),
    ],
)
def test_wrong_wiring_is_warned_of_and_an_imprecise_model_is_not(model, warning):
    warnings = checked(model)[2]
    assert warning in warnings[0] if warning else not warnings


def test_a_model_of_single_env_steps_is_noticed_under_an_action_repeat():
    assert "env.action_repeat is 2" in checked(Exact, **{"env.action_repeat": 2})[2][0]


class Recorder:
    def __init__(self, context):
        self.context = context
        self.calls = []

    def predict(self, obs, actions, plans):
        self.calls.append((obs, actions, plans))
        return {"obs": np.zeros(plans.shape[:3] + obs.shape[2:])}


class Bounded(Counter):
    observation_space = gymnasium.spaces.Box(0, 9, (1, 1))
    action_space = gymnasium.spaces.Box(2, 6, (1,))


@pytest.mark.parametrize(
    ("context", "obs", "actions"),
    [(None, [0, 1, 2], [0, 2, 6]), (2, [1, 2], [2, 6]), (5, [0, 0, 0, 1, 2], [0, 0, 0, 2, 6])],
)
def test_the_history_is_in_the_envs_units_and_shapes(context, obs, actions):
    predictor = checked(model := Recorder(context), Bounded)[0]
    past = Past(np.float32([[0], [1], [2]]), np.float32([[0], [-1], [1]]), 3)
    predictor.predict([past], np.float32([[[[0.5]]]]))
    given = model.calls[-1]
    assert given[0].shape == (1, len(obs), 1, 1)
    assert [x.ravel().tolist() for x in given] == [obs, actions, [5]]


def test_the_size_limit_splits_calls_and_changes_no_result():
    sizes = []
    model = Edited(lambda r: sizes.append(r["reward"][..., 0].size) or r)
    (whole, trials, _), (limited, *_) = checked(Exact), checked(model, **{"model.max_batch": 4})
    pasts = [Past.of(episode, i) for i, episode in enumerate(trials.episodes)]
    for candidates in 2, 9:
        plans = np.random.default_rng(0).uniform(-1, 1, (len(pasts), candidates, 3, 1)).astype(np.float32)
        np.testing.assert_equal(limited.predict(pasts, plans), whole.predict(pasts, plans))
    assert max(sizes) == 4


@pytest.mark.parametrize("seen", [2, 4])
def test_contacts_are_predicted_for_the_rows_that_were_seen_and_for_any_that_follow(seen):
    predictor = checked(Edited(lambda r: r | {"cost": 1.0 * (r["obs"][..., 1] > 1.1)}))[0]
    params = Params({}, Moments.empty(2).scales()._replace(has_cost=1.0))
    scene = SimpleNamespace(observations=lambda frames: frames)
    probe = ModelProbe(scene, OutsideModel(predictor, 1), params, Objective())
    frames = np.float32([[[7.1, x] for x in range(seen)]])
    assert probe.contact_chances(frames, np.ones((1, 4, 1), np.float32)).tolist() == [[0, 0, 1, 1]]


class Stepper(Slider):
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def step(self, action):
        self.x += action
        return {"same": np.float32([7.1]), "x": np.array(self.x)}, -abs(self.x), False, False, {}


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_discrete_action_is_the_envs_integer_unless_the_model_needs_it_one_hot(one_hot):
    model = Exact()
    if one_hot:
        model.path = lambda obs, actions, plans: obs[:, None, -1:, 1] + (plans.argmax(-1) - 1).cumsum(2)
    predictor, trials, warnings = checked(model, Stepper)
    starts = trials.starts(0, 3, 4)
    assert np.allclose(trials.forecast(predictor, starts, 3).obs, trials.real(starts, 3).obs, atol=1e-5)
    assert len(warnings) == one_hot


@pytest.mark.parametrize(("spread", "unnoticed", "noticed"), [(0, 1e-7, 1e-3), (1, 1e-3, 0.1)])
def test_a_fingerprint_notices_changed_weights_and_not_rounding_or_noise(spread, unnoticed, noticed):
    model = Moved(lambda past, plans: model.gain * plans.cumsum(2) + spread * noise(plans.shape))
    predictor, trials, _ = checked(model)
    assert predictor.interface.stochastic == bool(spread)
    fingerprint = take_fingerprint(predictor, make_cases(predictor.spec, trials.episodes, 10))
    model.gain = 1 + unnoticed
    assert fingerprint.matches(predictor, 1e-4)
    model.gain = 1 + noticed
    assert not fingerprint.matches(predictor, 1e-4)

"""What a user's own env can get wrong, and what they are told."""

from contextlib import closing
from functools import partial
from types import SimpleNamespace
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from toys import Counter

import wmplan
from wmplan.config.loading import load_config, load_env_config
from wmplan.core.episode import Step
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.mujoco import task_env
from wmplan.envs.registry import make_environment
from wmplan.envs.tasks.pillars import Pillars
from wmplan.experiment import checks
from wmplan.experiment.run_warnings import run_warnings
from wmplan.rollout.checks import check_step
from wmplan.runs.folder import RunFolder
from wmplan.training.collector import Counts
from wmplan.training.offline import Offline

OBS = np.zeros(1, np.float32)


@pytest.fixture(params=["toys:Mine", "gym:Mine-v0"])
def environment_of(request, monkeypatch):
    """Each env is tried bare, and inside the wrappers of Gymnasium's registry."""

    def make(factory, **settings):
        spec = gymnasium.envs.registration.EnvSpec("Mine-v0", factory, max_episode_steps=20)
        monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
        monkeypatch.setattr(toys, "Mine", factory, raising=False)
        return make_environment(load_env_config({"id": request.param, "num_envs": 1} | settings))

    return make


def episode_length(environment):
    with closing(environment.make_envs()) as envs:
        envs.reset(0, 7)
        length = 1
        while not envs.step([0], np.zeros((1, environment.spec.actions.size)))[0].done:
            length += 1
        return length


def warnings_of(environment, **settings):
    config = load_config("gym", [f"env.{key}={value}" for key, value in settings.items()])
    trainer = SimpleNamespace(counts=Counts(updates=1), moments=toys.Moments.empty(1), collector=Offline(1))
    return run_warnings(
        config, trainer, dict.fromkeys(["success", "collision", "cost", "diverged"]), environment
    )


@pytest.mark.parametrize("max_steps", [5, 50])
def test_max_steps_replaces_every_time_limit(environment_of, max_steps):
    environment = environment_of(lambda: TimeLimit(Counter(10**6), 10), max_steps=max_steps)
    assert episode_length(environment) == max_steps
    assert warnings_of(environment) == []


def test_max_steps_counts_the_steps_of_the_outermost_wrapper(environment_of):
    class Skipping(gymnasium.Wrapper):
        def step(self, action):
            return [self.env.step(action) for _ in range(4)][-1]

    assert episode_length(environment_of(lambda: Skipping(TimeLimit(Counter(10**6), 40)), max_steps=30)) == 30


def test_a_limit_in_a_factory_may_exceed_the_default():
    assert GymVectorEnv(lambda: TimeLimit(Counter(), 1500), 1).spec.max_steps == 1500


def test_a_limit_in_the_envs_own_code_is_named(environment_of):
    environment = environment_of(partial(Counter, 12, terminates=False), max_steps=50)
    assert episode_length(environment) == 12
    assert "as early as step 12" in warnings_of(environment, max_steps=50)[0]


@pytest.mark.parametrize(
    ("method", "result", "cause"),
    [
        ("step", (OBS, 1.0, False, {}), "five values"),
        ("step", (OBS, 1.0, False, False, False, {}), "five values"),
        ("step", None, "five values"),
        ("step", (OBS, 1.0, False, False, None), "None as info"),
        ("step", (OBS, np.ones(2), False, False, {}), r"shape \(2,\) as the reward"),
        ("step", (OBS, None, False, False, {}), "None as the reward"),
        ("step", (OBS, "1", False, False, {}), "'1' as the reward"),
        ("step", (OBS, 1.0, np.zeros(2, bool), False, {}), "as terminated"),
        ("step", (OBS, False, 0.3, False, {}), "0.3 as terminated"),
        ("step", (OBS, 1.0, False, "False", {}), "as truncated"),
        ("step", ("text", 1.0, False, False, {}), "'text' as the observation"),
        ("step", ({"x": OBS}, 1.0, False, False, {}), "as the observation"),
        ("step", (np.zeros(3), 1.0, False, False, {}), "3 numbers, but its space has 1"),
        ("reset", OBS, "two values"),
        ("reset", np.zeros(2), "two values"),
        ("reset", (None, {}), "None as the observation"),
    ],
)
def test_a_result_of_the_wrong_form_is_refused(environment_of, method, result, cause):
    def answer(self, *args, **kwargs):
        getattr(Counter, method)(self, *args, **kwargs)
        return result

    with pytest.raises(wmplan.InputError, match=cause):
        episode_length(environment_of(type("Wrong", (Counter,), {method: answer})))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"reset": lambda self: (OBS, {})}, r"'seed'.*Define reset\(self, \*, seed=None"),
        ({"observation_space": spaces.Discrete(2), "observe": lambda self: self.t}, "observation"),
        ({"__init__": lambda self, size: None}, "Cannot make the env.*size"),
    ],
)
def test_an_env_that_breaks_the_interface_is_refused(environment_of, members, cause):
    with pytest.raises(wmplan.InputError, match=cause):
        episode_length(environment_of(type("Wrong", (Counter,), members)))


def test_single_numbers_of_any_type_are_accepted():
    class Loose(Counter):
        def step(self, action):
            return [[2], np.float32([0.5]), np.array([True]), 0, {}]

    (episode,) = toys.play(Loose, [0])
    assert (episode.rows.obs[1], episode.rows.reward[1], episode.rows.terminated[1]) == (2, 0.5, True)


@pytest.mark.parametrize("kind", [TypeError, KeyError, StopIteration])
@pytest.mark.parametrize("method", ["__init__", "reset", "step", "render", "close"])
def test_an_exception_shows_the_users_frames_alone(environment_of, method, kind):
    class Drawn(Counter):
        metadata: ClassVar = {"render_modes": ["rgb_array"]}

        def render(self):
            return np.zeros((16, 16, 3), np.uint8)

    def faulty(self, *args, **kwargs):
        raise kind("my fault")

    with pytest.raises(wmplan.RunError, match=f"{kind.__name__}: '?my fault") as caught:
        episode_length(environment_of(type("Faulty", (Drawn,), {method: faulty}), pixels=True))
    (frame,) = [line for line in str(caught.value).splitlines() if line.startswith("  File")]
    assert __file__ in frame
    assert frame.endswith("in faulty")


def test_a_failure_to_close_hides_no_earlier_error():
    class Faulty(Counter):
        def step(self, action):
            raise OSError("first")

        def close(self):
            raise OSError("second")

    with (
        pytest.raises(wmplan.RunError, match="step 1 of the episode with seed 7: OSError: first"),
        closing(GymVectorEnv(Faulty, 1)) as envs,
    ):
        envs.reset(0, 7)
        envs.step([0], np.zeros((1, 1)))


def test_a_run_that_cannot_start_leaves_nothing_to_block_the_next(slider_toml, tmp_path, monkeypatch):
    monkeypatch.setattr(toys.Slider, "reset", lambda self: None)
    with pytest.raises(wmplan.InputError, match="seed"):
        wmplan.run(slider_toml, tmp_path, quiet=True)
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith(".")] == []


def test_the_keys_of_info_are_listed_with_the_setting(environment_of):
    environment = environment_of(
        partial(Counter, events={1: {"crashed": False, "note": "text"}, 3: {"speed": 2.0}})
    )
    episode_length(environment)
    success, collision = warnings_of(environment)
    assert "'crashed', 'speed'." in success
    assert success.endswith("--set env.success_key=KEY")
    assert "'crashed', 'speed'." in collision
    assert collision.endswith("--set env.collision_key=crashed")
    assert warnings_of(environment, collision_key="crash")[0].endswith("--set env.collision_key=crashed")


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (Step(OBS, 1e40), r"1e\+40 in reward"),
        (Step(OBS, -1e20), r"-1e\+20 in reward"),
        (Step(np.float32([1e30])), r"1e\+30 in observation\[0\]"),
        (Step(OBS, clearance=1e40), r"1e\+40 in clearance"),
    ],
)
def test_a_number_too_large_for_float32_is_named(step, named):
    check_step(toys.LINE, Step(np.float32([1e18]), 1e18, clearance=np.inf), 0, 1)
    with pytest.raises(wmplan.RunError, match=named):
        check_step(toys.LINE, step, 0, 1)


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "sta', b"\xff\0", b'{"format": 1, "starts": 3}'])
def test_a_damaged_environment_file_is_started_anew(content, tmp_path):
    (tmp_path / "environment.json").write_bytes(content)
    starts, (warning,) = checks.earlier_starts(RunFolder(tmp_path))
    assert starts == []
    assert "environment.json was damaged" in warning


@pytest.mark.parametrize("fails_in", ["put_model", "step"])
def test_a_scene_that_mjx_lacks_runs_in_c_unless_mjx_was_asked_for(fails_in, tmp_path, monkeypatch):
    scene = (Pillars.folder / "scene.xml").read_text()
    if fails_in == "put_model":
        scene = scene.replace("</mujoco>", '<option solver="PGS"/></mujoco>')
    else:

        def unsupported(*args):
            raise NotImplementedError("PGS")

        monkeypatch.setattr(task_env.MjxPhysics, "advance", unsupported)
    (tmp_path / "scene.xml").write_text(scene)
    (tmp_path / "task.toml").write_text((Pillars.folder / "task.toml").read_text())
    monkeypatch.setattr(toys, "Mine", type("Mine", (Pillars,), {"folder": tmp_path}), raising=False)
    monkeypatch.setattr("wmplan.core.hardware.on_accelerator", lambda: True)
    environment = make_environment(load_env_config({"id": "toys:Mine"}))
    assert environment.task_env.backend == "c"
    assert not environment.on_device
    assert "PGS" in warnings_of(environment)[0]
    assert "C MuJoCo" in warnings_of(environment)[0]
    with pytest.raises(wmplan.InputError, match=r"PGS.*env\.backend=c"):
        make_environment(load_env_config({"id": "toys:Mine", "backend": "mjx"}))


def test_an_exception_in_a_task_shows_the_users_frames_alone(monkeypatch):
    class Mine(Pillars):
        def progress(self, sim):
            return float(sim.qpos[0])

    monkeypatch.setattr(toys, "Mine", Mine, raising=False)
    with pytest.raises(wmplan.RunError, match="the task's step") as caught:
        episode_length(make_environment(load_env_config({"id": "toys:Mine"})))
    assert str(caught.value).count('  File "') == 1

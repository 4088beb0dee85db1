from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from toys import UNIT, Constant, Line, SeenSlider, episode_of, moments_of

from wmplan.config.loading import load_config
from wmplan.envs.registry import make_environment
from wmplan.envs.tasks.pillars import Pillars
from wmplan.evaluation.clips.record import write_clips
from wmplan.evaluation.clips.selection import select
from wmplan.evaluation.clips.sketches import Sketcher
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import record
from wmplan.report.clips import read_gallery
from wmplan.runs.folder import RunFolder


def played(*outcomes, length=30):
    """Each is a return, and the steps of a success and of a collision."""
    episodes = []
    for index, (total, success, collision) in enumerate(outcomes):
        episode = episode_of(np.zeros(length + 1), index=index)
        step = np.arange(length + 1)
        flags = {"success": 1.0 * (step == success), "cost": 1.0 * (step == collision)}
        episodes.append(replace(episode, rows=episode.rows._replace(reward=total * (step == 1), **flags)))
    return record(episodes, (), moments_of(*episodes))


def test_the_median_success_and_the_worst_failures_are_shown_around_their_events():
    successes = [(total, 3, None) for total in (7, 1, 2, 6, 4, 3, 5)]
    rollouts = played(*successes, (-9, None, None), (8, 3, 15), (-1, None, None))
    shown = [(e.title, e.episode.index, e.start, e.end) for e in select(rollouts, max_steps=20)]
    assert shown == [
        ("A typical success", 4, 0, 13),
        ("The worst failure", 8, 5, 25),
        ("The second worst failure", 7, 10, 30),
    ]
    assert [e.title for e in select(played(*successes), 20)] == ["A typical success"]


def context_of(env, model, params=UNIT, **kwargs):
    changes = {"env.id": env, "env.kwargs": kwargs, "agent.horizon": 4, "eval.horizon": 4, "eval.episodes": 1}
    config = load_config("smoke", changes)
    environment = make_environment(config.env, probed=False)
    runner = make_runner(config, environment, Constant(0.5))
    moments = moments_of(episode_of([0, 1]))
    envs = environment.make_envs()
    return Context(config, environment, envs, model, params, moments, Forecaster(model), runner)


def test_traces_set_each_forecast_beside_its_own_step(tmp_path):
    """x moves by 0.5 a step and collides from step 5. The model thinks it moves by 1, past a wall at 3.2."""
    context = context_of("toys:LineEnv", Line(wall=3.2), UNIT._replace(weights=2.0), length=6, wall=2.2)
    write_clips(RunFolder(tmp_path), context, acted=True)
    (clip,) = RunFolder(tmp_path).read_json("clips.json")["clips"]
    reward, chance, x = clip["traces"]
    assert (clip["first_step"], clip["collisions"], clip["video"]) == (1, [5, 6], False)
    assert x["real"] == reward["real"] == [0.5, 1, 1.5, 2, 2.5, 3]
    assert x["imagined"] == reward["imagined"] == [[1, 2, 3, 4], [3, 4]]
    assert (chance["real"], chance["imagined"]) == ([0, 0, 0, 0, 1, 1], [[0, 0, 0, 1], [0, 1]])
    (shown,) = read_gallery(RunFolder(tmp_path)).clips
    assert shown.collisions == [80, 100]
    assert shown.charts[2].imagined[1] == "80.0,28.6 100.0,0.0"


class Drawn(SeenSlider):
    observation_space = SeenSlider.observation_space["x"]

    def __init__(self, seeded=True):
        super().__init__()
        self.seeded = seeded

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed if self.seeded else None)[0]["x"], {}

    def step(self, action):
        obs, *rest = super().step(action)
        return obs["x"], *rest


def test_an_env_that_renders_is_filmed_only_if_its_replay_is_the_same_episode(tmp_path, monkeypatch):
    monkeypatch.setattr("toys.Drawn", Drawn, raising=False)
    context = context_of("toys:Drawn", Line())
    video = tmp_path / "clip-0.webp"
    write_clips(RunFolder(tmp_path), context, acted=True)
    with Image.open(video) as image:
        assert image.n_frames == 12
        image.seek(5)
        spot = (np.asarray(image.convert("L"), float)[24:-4, 4:-4] > 100).sum(0)
    x = context.rollouts.episodes[0].rows.obs[6, 0]
    assert np.average(np.linspace(-3.2, 3.2, 256), weights=spot) == pytest.approx(x, abs=0.2)

    unseeded = RunFolder(tmp_path / "unseeded").created()
    write_clips(unseeded, context_of("toys:Drawn", Line(), seeded=False), acted=True)
    assert not (unseeded.path / video.name).exists()


def test_a_sketch_follows_the_observation_and_survives_one_that_diverged():
    start = np.float32([0, 0, 3, 0, 1, 1, 2, -1, 2, 1])
    path = np.stack([start, start - [0, 0, *[1.5, 0] * 4]])
    sketcher = Sketcher(Pillars(), path)

    def robot(obs):
        pixels = np.asarray(sketcher.frame(obs[None], imagined=True))
        return np.nonzero((pixels == [0x9E, 0xCA, 0xE9]).all(-1))[1].mean()

    assert robot(path[1]) - robot(path[0]) == pytest.approx(1.5 / 3.3 * 264, abs=2)
    for value in 1e30, np.nan:
        assert sketcher.frame(path * value, imagined=True).size == sketcher.frame(path, imagined=False).size

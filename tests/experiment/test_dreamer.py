import shutil

import chex
import jax
import numpy as np
import pytest
from toys import LINE

import wmplan
from wmplan.config.loading import load_config
from wmplan.config.rules import differences
from wmplan.core.protocols import Params
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay
from wmplan.experiment import assembly, learning
from wmplan.report.aggregate.references import read_reference
from wmplan.report.page import report
from wmplan.runs.checkpoints import Checkpoints

KEY = jax.random.key(0)
TINY = {
    "env": {"id": "gym:toys:Slider-v0", "action_repeat": 1, "num_envs": 4},
    "models.dreamerv3": {"deter": 16, "hidden": 24, "head_hidden": 24, "latents": 8, "blocks": 2},
    "actor": {"hidden": 24, "depth": 1, "horizon": 4, "entropy": 0.01},
    "objective.discount": 0.8,
    "train": {"env_steps": 1300, "random_steps": 300, "round_steps": 200, "updates_per_step": 0.6},
    "train.checkpoint_every": 1000,
    "train.batch": 8,
    "train.window": 8,
    "train.learning_rate": 3e-3,
    "train.average_over": 100,
    "train.warm_up": 20,
    "agent.budget": 180,
    "eval": {"horizon": 3, "validation_episodes": 1},
}


def test_it_learns_and_guides_a_planner(tmp_path):
    """Random actions return about -12 here, and a perfect agent about -1."""
    summary = wmplan.run("dreamerv3", tmp_path, overrides=TINY, quiet=True)
    assert summary["utility"]["policy"]["return"]["mean"] > -4
    assert summary["fidelity"]["rmse"][-1] < summary["fidelity"]["persistence_rmse"][-1] / 2

    result = wmplan.compare(tmp_path, "policy,guided", quiet=True)
    assert result["utility"]["policy"]["return"] == summary["utility"]["policy"]["return"]
    assert result["utility"]["guided"]["return"]["mean"] > -4
    assert [row["model_steps"] for row in result["utility"].values()] == [0, 180]
    assert set(result["exploitation"]) == {"guided"}
    with pytest.raises(wmplan.InputError, match="discount"):
        wmplan.load(tmp_path, ["objective.discount=0.5"])

    saved = Checkpoints(tmp_path / "checkpoints").latest().arrays
    assert saved["running-return_range"].all()
    assert saved["running-slow_value-out-kernel"].any()

    report([tmp_path], export=tmp_path / "paper")
    [group] = read_reference(tmp_path / "paper" / "curves.csv")
    returns = [point.scores["return"] for point in group.seeds[0].training]
    assert returns[0] < -7
    assert returns[-1] > -4
    assert wmplan.export(tmp_path, tmp_path / "data")["steps"] == summary["agent_steps"]

    # The last checkpoint but one lies in the middle of episodes.
    *_, earlier, last = Checkpoints(tmp_path / "checkpoints").steps()
    shutil.rmtree(tmp_path / "checkpoints" / str(last))
    assert wmplan.run("dreamerv3", tmp_path, overrides=TINY, quiet=True)["resumed_from_env_steps"] == earlier
    chex.assert_trees_all_equal(Checkpoints(tmp_path / "checkpoints").latest().arrays, saved)


def test_the_published_configuration_differs_only_in_size_and_length():
    small, published = (assembly.resolve(load_config(name)) for name in ("dreamerv3", "dreamerv3-published"))
    sizes = {f"models.dreamerv3.{key}" for key in ("deter", "hidden", "head_hidden", "classes")}
    lengths = {"train.env_steps", "train.checkpoint_every", "eval.every"}
    assert (
        differences(small, published).keys() - {"name", "description"} == {"actor.hidden"} | sizes | lengths
    )
    train = published.train
    assert (train.updates_per_step * train.batch * train.window, published.env.action_repeat) == (512, 2)


def test_the_1m_size_has_the_published_number_of_parameters():
    """0.64 million for 24 observations and 6 actions, to which we add a collision head."""
    config = load_config("dreamerv3")
    spec = Spec((Field((), 24),), Actions(6), 1000)
    learner = learning.make_learner(config, spec, assembly.make_model(config, spec))
    weights = jax.eval_shape(learner.init, KEY).weights
    del weights["model"]["collision"]
    assert sum(x.size for x in jax.tree.leaves(weights)) == pytest.approx(640_000, abs=5_000)


def test_the_12m_size_takes_images():
    config = load_config("dreamerv3", ["preset=dreamerv3-12m"])
    spec = LINE.of_images((64, 64, 3))
    model = assembly.make_model(config, spec)
    replay = Replay(spec, 4)
    replay.size = 4

    def terms(key):
        params = Params(model.init(key), Moments.empty(spec.obs_size).scales())
        batch = replay.sample(np.random.default_rng(0), (2,), 3)
        return model.loss(params, batch, key), model.decode(params, model.initial(params)), params.weights

    losses, image, weights = jax.eval_shape(terms, KEY)
    assert image.shape == (64 * 64 * 3,)
    assert losses["observation"].shape == ()
    assert 8e6 < sum(x.size for x in jax.tree.leaves(weights)) < 12e6


def test_an_actor_is_asked_for_where_there_is_none(slider_run, tmp_path):
    with pytest.raises(wmplan.InputError, match=r"actor\.enabled=true.*would work: .*constrained\."):
        wmplan.compare(slider_run, "guided")
    with pytest.raises(wmplan.InputError, match=r"model\.kind=latent, rssm"):
        wmplan.run("dreamerv3", tmp_path / "run", overrides={"model.kind": "ensemble", "env": TINY["env"]})

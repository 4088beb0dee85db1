"""A setting that would have no effect is refused."""

import pytest
from toys import LINE

import wmplan
from wmplan import catalog
from wmplan.config.loading import load_config, read_experiment
from wmplan.config.overrides import nested
from wmplan.experiment import assembly, unused_settings
from wmplan.launch.study.plan import make_study
from wmplan.launch.sweep.plan import make_plan

IMAGES = LINE.of_images((16, 16, 3))


@pytest.mark.parametrize(
    ("kind", "spec", "changes"),
    [
        ("rssm", LINE, {"cnn_depth": 4, "keypoints": 4}),
        ("rssm", IMAGES, {"angles": True, "markov": True, "exact": True, "tails": True}),
        ("dreamerv3", LINE, {"cnn_depth": 4}),
        ("jepa", LINE, {"cnn_depth": 4, "keypoints": 4}),
    ],
)
def test_a_model_refuses_an_option_for_other_observations(kind, spec, changes):
    for option, value in changes.items():
        config = load_config("gym", {"model.kind": kind, f"models.{kind}.{option}": value})
        with pytest.raises(wmplan.InputError, match=f"models.{kind}.{option} has no effect"):
            assembly.make_model(config, spec)


@pytest.mark.parametrize("pixels", [False, True])
def test_shipped_files_set_no_option_that_a_model_refuses(pixels, monkeypatch):
    for module in "rssm.model", "dreamerv3.model", "baselines.jepa":
        monkeypatch.setattr(f"wmplan.models.{module}.Network", lambda build: None)  # layers are slow to build
    for name in catalog.files("experiments").keys() - {"assess", "gap", "goals"}:
        for preset in "rssm-q", "dreamerv3-1m", "jepa-cem":
            config = load_config(name, {"preset": preset, "env.pixels": pixels, "actor.change_bonus": 0})
            assembly.make_model(config, IMAGES if pixels else LINE)
            unused_settings.check_file(read_experiment(name), [config.model.kind], quiet=True)


def test_the_table_for_the_runs_observations_applies():
    assert load_config("dmc", ["preset=rssm-actor"]).models["rssm"]["angles"]
    assert not load_config("dmc", ["preset=rssm-actor", "models.rssm.angles=false"]).models["rssm"]["angles"]
    assert load_config("dreamerv3", ["env.pixels=true"]).models["dreamerv3"]["cnn_depth"] == 4


@pytest.mark.parametrize("command", [wmplan.run, wmplan.sweep])
def test_an_override_for_another_model_names_the_right_key(command, tmp_path):
    with pytest.raises(wmplan.InputError, match=r"Did you mean models\.dreamerv3\.latents"):
        command("dreamerv3", tmp_path, overrides=["env.id=pillars", "models.rssm.latents=8"])


def test_in_a_sweep_or_a_study_one_run_of_that_model_is_enough():
    changes = ["models.ensemble.members=2"]
    plan = make_plan("smoke", None, (), None, "rssm-cem,ensemble-cem", changes)
    assert [list(point[0].config.models) for point in plan.points] == [["rssm"], ["ensemble"]]
    assert make_study(read_experiment("gap"), None, changes).trained
    with pytest.raises(wmplan.InputError, match=r"models\.hybrid\.pairs has no effect"):
        make_study(read_experiment("gap"), None, ["models.hybrid.pairs=0"])


def test_a_files_options_for_another_model_are_refused_or_in_format_1_warned_of(tmp_path, capsys):
    path = tmp_path / "mine.toml"
    text = 'preset = "ensemble-cem"\nmodels.rssm.contacts = true'
    path.write_text(text)
    make_plan(path, None, (), None, None, ())
    assert "Warning: models.rssm.contacts has no effect" in capsys.readouterr().err
    path.write_text(f"format = 2\n{text}")
    with pytest.raises(wmplan.InputError, match=r"models\.rssm\.contacts has no effect"):
        wmplan.run(path, tmp_path / "run")


def check_interleaved(experiment, overrides):
    unused_settings.check_interleaved(load_config(experiment, overrides), nested(overrides), quiet=False)


@pytest.mark.parametrize(
    ("experiment", "change", "way_out"),
    [
        ("quickstart", "train.interleaved=true", "train.reckless=0"),
        ("dreamerv3", "train.reckless=0.2", "train.reckless=0"),
        ("dreamerv3", "train.elite_replay=0.2", "train.elite_replay=0"),
    ],
)
def test_what_cancels_interleaved_training_is_refused(experiment, change, way_out):
    with pytest.raises(wmplan.InputError, match=f"--set {way_out}"):
        check_interleaved(experiment, [change])
    check_interleaved(experiment, [change, way_out])


def test_a_dataset_cancels_only_the_interleaving_that_no_override_asked_for(capsys):
    check_interleaved("dreamerv3", ["data.source=steps.csv"])
    assert "takes no env steps" in capsys.readouterr().err
    with pytest.raises(wmplan.InputError, match="takes no env steps"):
        check_interleaved("gym", ["data.source=steps.csv", "train.interleaved=true"])

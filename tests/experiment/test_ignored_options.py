"""A new run refuses a model option that the user set and that would have no effect."""

import re

import pytest
from toys import LINE

import wmplan
from wmplan import catalog
from wmplan.config.loading import inherited_keys, load_config, nested, read_experiment
from wmplan.experiment import assembly, checks, unused_settings
from wmplan.experiment.job import Job
from wmplan.launch.study.command import _with_inherited_keys
from wmplan.launch.study.plan import make_study
from wmplan.launch.sweep.plan import make_plan

IMAGES = LINE.of_images((16, 16, 3))
DREAMER = "models.rssm.layers=dreamerv3"


@pytest.fixture(autouse=True)
def without_layers(monkeypatch, request):
    """Building them is slow, and only a run needs them."""
    if "slider_toml" not in request.fixturenames:
        for module in "rssm.model", "jepa", "ensemble":
            monkeypatch.setattr(f"wmplan.models.{module}.Network", lambda make: None)


def check(config, spec, inherited):
    if spec.image and config.model.kind == "ensemble":
        return []
    return unused_settings.check_ignored_options(config, assembly.make_model(config, spec), inherited)


def start(experiment, overrides, spec):
    config = assembly.resolve(load_config(experiment, overrides))
    return check(config, spec, inherited_keys(read_experiment(experiment), nested(overrides)))


@pytest.mark.parametrize(
    ("kind", "variant", "spec", "ignored"),
    [
        ("rssm", [], LINE, "cnn_depth keypoints latents classes blocks free_nats continue_discount"),
        ("rssm", [], IMAGES, "angles markov latents classes blocks free_nats exact tails continue_discount"),
        (
            "rssm",
            [DREAMER],
            LINE,
            "extra_stoch regions open_loop_weight angles markov cnn_depth keypoints contacts max_std"
            " exact tails",
        ),
        (
            "rssm",
            [DREAMER],
            IMAGES,
            "extra_stoch regions open_loop_weight angles markov keypoints contacts max_std exact tails",
        ),
        ("jepa", [], LINE, "cnn_depth keypoints"),
        ("jepa", [], IMAGES, ""),
    ],
)
def test_each_variant_refuses_what_it_ignores_and_nothing_else(kind, variant, spec, ignored):
    variant, refused = [f"model.kind={kind}", *variant], []
    for option, default in assembly.registry.options("model", kind, {}).items():
        if option == "layers":
            continue
        key, changed = f"models.{kind}.{option}", not default if isinstance(default, bool) else 2 * default
        changed = 0.9 if option == "continue_discount" else changed  # which cannot pass 1
        start("gym", [*variant, f"{key}={default}"], spec)
        try:
            start("gym", [*variant, f"{key}={changed}"], spec)
        except wmplan.InputError as error:
            assert key in str(error)
            refused.append(option)
    assert refused == ignored.split()


@pytest.mark.parametrize("spec", [LINE, IMAGES], ids=["states", "images"])
def test_what_shipped_files_set_is_never_refused(spec):
    unfit = "hybrid|tdmpc" if spec.image else "diffusion|objects"  # they read states only, or images only
    presets = [name for name in catalog.files("agents") if not re.search(unfit, name)]
    for name in catalog.files("experiments").keys() - {"assess"}:  # it has no model of ours
        file = read_experiment(name)
        if "study" in file:
            changes = ["preset=dreamerv3-1m"]
            entries = _with_inherited_keys(make_study(file, None, changes), file, changes).trained
        else:
            for preset in presets:
                start(name, [f"preset={preset}"], spec)
            entries = [point[0] for point in make_plan(name, None, (), None, presets, ()).points]
        for entry in entries:
            check(entry.config, spec, entry.inherited)
    assert len(start("dmc", [], IMAGES)) == 2
    with pytest.raises(wmplan.InputError, match="angles=true has no effect"):
        start("dmc", ["models.rssm.angles=true"], IMAGES)


def test_only_a_new_run_is_refused(slider_toml, tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "run", lambda *_, **__: "started")
    changes, stored = ["models.rssm.classes=9"], tmp_path / "config.toml"
    for command in wmplan.run, wmplan.sweep:
        with pytest.raises(wmplan.InputError, match=r"classes=9 has no effect.*layers=dreamerv3"):
            command(slider_toml, tmp_path, overrides=changes)
    stored.write_text(checks.as_toml(assembly.resolve(load_config(slider_toml, changes))))
    assert wmplan.run(stored, tmp_path) == "started"
    with pytest.raises(wmplan.InputError, match="classes=9"):
        wmplan.run(stored, tmp_path / "new")

    stored.write_text(checks.as_toml(assembly.resolve(load_config("dreamerv3"))))
    assert len(start(stored, [], LINE)) == 1  # the preset's cnn_depth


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
        start(experiment, [change], LINE)
    start(experiment, [change, way_out], LINE)


def test_a_dataset_cancels_only_the_interleaving_that_the_user_did_not_ask_for():
    assert "takes no env steps" in start("dreamerv3", ["data.source=steps.csv"], LINE)[0]
    with pytest.raises(wmplan.InputError, match="takes no env steps"):
        start("gym", ["data.source=steps.csv", "train.interleaved=true"], LINE)

"""A config of format 1 keeps its meaning."""

import msgspec
import pytest

from wmplan.config.loading import load_config, read_experiment
from wmplan.config.schema import as_table
from wmplan.core.errors import InputError
from wmplan.core.tables import leaves
from wmplan.experiment.assembly import resolve
from wmplan.launch.study.plan import make_study
from wmplan.launch.sweep.plan import make_plan
from wmplan.runs.migrations.configs import upgrade_stored

DREAMER = 'models.rssm.layers = "dreamerv3"'


@pytest.fixture
def file(tmp_path):
    def write(*lines, name="mine.toml"):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


def model_of(config):
    return {"kind": config.model.kind} | resolve(config).models[config.model.kind]


@pytest.mark.parametrize(
    ("lines", "overrides", "expected"),
    [
        (["format = 1", "models.rssm.deter = 8"], [], {"kind": "rssm", "deter": 8}),
        ([DREAMER, "models.rssm.latents = 8"], [], {"kind": "dreamerv3", "latents": 8, "deter": 32}),
        ([DREAMER, "models.rssm.regions = 3"], [], {"kind": "dreamerv3"}),
        ([DREAMER, 'preset = "ensemble-cem"'], [], {"kind": "ensemble"}),
        ([DREAMER, 'preset = "rssm-q"', "models.rssm.depth = 3"], [], {"head_hidden": 64, "depth": 3}),
        (['preset = "dreamerv3-1m"', "models.rssm.deter = 8"], [], {"kind": "dreamerv3", "deter": 8}),
        (['preset = "dreamerv3-1m"', 'model.kind = "rssm"'], [], {"kind": "dreamerv3", "deter": 512}),
        (
            ['preset = "dreamerv3-1m"', 'models.rssm.layers = "residual"'],
            ["env.pixels=true"],
            {"kind": "rssm", "deter": 512, "cnn_depth": 4},
        ),
        (["models.rssm.deter = 8"], ["preset=dreamerv3-1m"], {"kind": "dreamerv3", "deter": 8}),
        (['model.kind = "dreamerv3"', "models.dreamerv3.deter = 8"], [], {"kind": "dreamerv3", "deter": 8}),
    ],
)
def test_an_experiment_keeps_its_model(file, lines, overrides, expected):
    assert model_of(load_config(file(*lines), overrides)).items() >= expected.items()


def test_the_layers_may_come_from_a_preset_of_the_users(file):
    preset = file(DREAMER, "models.rssm.classes = 9", name="preset.toml")
    config = load_config(file(f"preset = '{preset}'", "models.rssm.deter = 8"))
    assert model_of(config).items() >= {"kind": "dreamerv3", "classes": 9, "deter": 8}.items()


@pytest.mark.parametrize(
    ("line", "bonuses"),
    [("seed = 0", (2, 0)), ('actor.gradient = "q"', (0, 2)), ('preset = "tdmpc"', (0, 2))],
)
def test_novelty_is_the_bonus_of_the_gradient(file, line, bonuses):
    actor = load_config(file(line, "actor.novelty = 2")).actor
    assert (actor.distance_bonus, actor.change_bonus) == bonuses


def test_a_sweep_is_read_with_the_experiment_that_it_names(file):
    path = file('sweep.experiment = "maze"', "actor.novelty = 2")
    [[entry]] = make_plan(path, None, (), None, None, ()).points
    assert entry.config.actor.change_bonus == 2


def test_each_model_of_a_study_is_converted(file):
    path = file("study.models.a = {}", f"study.models.b = {{ {DREAMER} }}", "models.rssm.deter = 8")
    models = [model_of(entry.config) for entry in make_study(read_experiment(path), None, ()).trained]
    assert [(model["kind"], model["deter"]) for model in models] == [("rssm", 8), ("dreamerv3", 8)]


def test_the_layers_of_a_study_do_not_replace_another_kind_of_model(file):
    path = file(DREAMER, "study.models.a = {}", 'study.models.b.preset = "ensemble-cem"')
    study = make_study(read_experiment(path), None, (), quiet=True)
    assert [entry.config.model.kind for entry in study.trained] == ["dreamerv3", "ensemble"]


@pytest.mark.parametrize(
    ("experiment", "overrides", "ignored"),
    [
        ("dreamerv3", [], {"layers": "dreamerv3", "cnn_depth": 4, "regions": 12, "angles": True}),
        (
            "dmc",
            ["env.pixels=true", "preset=rssm-actor"],
            {"layers": "residual", "angles": True, "markov": True, "classes": 9},
        ),
    ],
)
def test_a_stored_config_equals_a_new_one_of_the_same_settings(file, experiment, overrides, ignored):
    new = resolve(load_config(experiment, overrides))
    old = as_table(new) | {"format": 1}
    old["models"] = {"rssm": old["models"][new.model.kind] | ignored, "ensemble": {"members": 4}}
    old["model"]["kind"] = "rssm"
    old["actor"]["novelty"] = old["actor"].pop("distance_bonus")
    del old["actor"]["change_bonus"]
    del old["train"]["solid"]
    assert load_config(file(msgspec.toml.encode(old).decode())) == new
    assert dict(leaves(upgrade_stored(old))) == dict(leaves(as_table(new)))  # as a report reads them


def test_a_file_with_settings_for_collisions_is_told_what_took_their_place(file):
    with pytest.raises(InputError, match='preset = "default"'):
        load_config(file("[with_collisions]\ndecisions = 40"))


@pytest.mark.parametrize("line", ["models = 3", "models.rssm = 3", "models.rssm.layers = [1]", "actor = 3"])
def test_a_malformed_file_is_refused_by_key(file, line):
    with pytest.raises(InputError, match=line.split()[0].split(".")[0]):
        resolve(load_config(file(line)))

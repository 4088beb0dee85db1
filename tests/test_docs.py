"""The interface is what the docs show, so their own examples are its test.

Python blocks are run. A command line goes through the real parser, and its settings into a real config.
"""

import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache

import documentation
import msgspec
import pytest
import typer
from documentation import PAGES, ROOT

import wmplan
from wmplan import registry
from wmplan.cli import app
from wmplan.config import loading
from wmplan.config.overrides import listed, nested, parse_value
from wmplan.config.schema import as_table
from wmplan.core.tables import leaves, merge
from wmplan.envs.goals.config import GoalConfig
from wmplan.evaluation.scoring import Evaluation
from wmplan.experiment import assembly
from wmplan.launch.study.plan import StudyTable, make_study
from wmplan.launch.sweep.plan import SweepTable, make_plan
from wmplan.launch.sweep.slurm_config import SlurmConfig

CLI = typer.main.get_command(app)
NOT_IN_WMPLAN = {"report": "wmplan.report.page.report", "list": "wmplan.experiment.listing.available"}
FILE_NAME = re.compile(r"\.(csv|html|json|jsonl|py|toml)$")
WITHOUT_DEFAULTS = (
    "objective.cost_budget.",
    "objective.actor_value.",
    "env.kwargs.",
    "goals.near.",  # results
    "goals.far.",
    "qualify.at_least.",
    "qualify.at_most.",
)
TOY_SIZE = {
    "train.env_steps": 240,
    "train.random_steps": 120,
    "train.round_steps": 120,
    "env.max_steps": 20,
    "eval.episodes": 2,
    "eval.validation_episodes": 2,
    "eval.pairs": 2,
    "decisions.states": 2,
}


def on_each_page(extract):
    """One case for each page on which `extract` finds something."""
    cases = [pytest.param(found, id=name) for name, page in PAGES.items() if (found := extract(page))]
    assert cases
    return pytest.mark.parametrize("examples", cases)


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    """The working folder has docs/examples, and the env that the guide to training says to save."""
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "my_env.py").write_text(documentation.blocks(PAGES["docs/guides/train.md"], "python")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


class Called(Exception):
    """Stops a command where its work would begin."""


def call_made_by(line):
    """The command's name, and the arguments that it gives to its Python function."""
    command, *words = documentation.arguments(line)
    target = NOT_IN_WMPLAN.get(command, f"wmplan.{command}")
    signature = inspect.signature(pkgutil.resolve_name(target))

    def stop(*positional, **keywords):
        raise Called(signature.bind(*positional, **keywords).arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Called) as called:
        patch.setattr(target, stop)
        CLI.main([command, *words], standalone_mode=False)
    return command, called.value.args[0]


def check_command_line(line):
    command, given = call_made_by(line)
    experiment = given.get("experiment", "smoke") or "default"  # smoke stands in for a run folder
    overrides = given.get("overrides", ())
    if command == "sweep":
        make_plan(experiment, given["seeds"], given["grid"], given["tasks"], given["agents"], overrides)
    elif "study" in (file := loading.read_experiment(experiment)):
        make_study(file, given["seed"], overrides)
    else:
        config = assembly.resolve(loading.load_config(experiment, overrides))
        Evaluation(config, [axis for axis in listed(given.get("axes")) if axis != "verdict"])
    for planner in set(listed(given.get("planners"))) - set(assembly.REFERENCES):
        registry.find("planner", planner)


@cache
def default_settings():
    """By dotted key, with the options of every built-in model and planner."""
    table = as_table(loading.from_table({}))
    for what in "model", "planner":
        table[f"{what}s"] = {name: registry.options(what, name, {}) for name in registry.BUILT_IN[what]}
    for name, settings in {"sweep": SweepTable, "slurm": SlurmConfig, "study": StudyTable}.items():
        table[name] = msgspec.to_builtins(settings())
    table["goals"] = msgspec.to_builtins(GoalConfig())
    return dict(leaves(table)) | {"format": 1}  # a file that names no format is converted from the first


def check_settings(table):
    """`table` is part of an experiment file."""
    Evaluation(assembly.resolve(loading.from_table(table)), [])


def check_key(text):
    """`text` is KEY or KEY=VALUE."""
    key, equals, _ = text.partition("=")
    if equals:
        check_settings(nested([text]))
    elif not f"{key}.".startswith(WITHOUT_DEFAULTS):
        assert any(f"{known}.".startswith(f"{key}.") for known in default_settings()), f"No key {key}."


def is_config_key(text):
    key = text.partition("=")[0]
    tables = {known.partition(".")[0] for known in default_settings()} | {"qualify"}
    is_dotted = re.fullmatch(r"\w+(\.\w+)+", key) and not FILE_NAME.search(key)
    return is_dotted and key.partition(".")[0] in tables


def flags(commands):
    return {flag for command in commands for p in command.params for flag in (*p.opts, *p.secondary_opts)}


def check_span(text):
    """A Python name, a config key, or a command or flag with placeholders. Other inline code is let be."""
    if name := re.match(r"wmplan(\.\w+)+", text):
        pkgutil.resolve_name(name[0])
    elif is_config_key(text):
        check_key(text)
    elif text.startswith(("wmplan ", "--")):
        commands = CLI.commands.values() if text.startswith("--") else [CLI.commands[text.split()[1]]]
        assert set(re.findall(r"--[\w-]+", text)) <= flags(commands) | {"--help"}
        for setting in re.findall(r"--set '?([a-z][^\s']*)", text):
            if "*" not in setting:
                check_key(setting)


def check_default(default):
    assert default_settings()[default.key] == parse_value(default.value)


def check_toml(text):
    check_settings(tomllib.loads(text))


def check_each(check, examples):
    for example in examples:
        try:
            check(example)
        except Exception as error:
            error.add_note(f"The docs have: {example}")
            raise


@on_each_page(documentation.command_lines)
def test_command_lines_are_valid(examples):
    check_each(check_command_line, examples)


@on_each_page(documentation.spans)
def test_names_keys_and_flags_exist(examples):
    check_each(check_span, examples)


@on_each_page(documentation.defaults)
def test_defaults_are_as_listed(examples):
    check_each(check_default, examples)


@on_each_page(lambda page: documentation.blocks(page, "toml"))
def test_toml_blocks_load(examples):
    check_each(check_toml, examples)


@pytest.mark.trains
@on_each_page(lambda page: documentation.blocks(page, "python"))
def test_python_blocks_run(examples, request, monkeypatch):
    run = wmplan.run

    def toy_run(experiment, out=None, seed=None, overrides=(), **options):
        return run(experiment, out, seed, merge(nested(TOY_SIZE), nested(overrides)), **options)

    # Before the patch, which would shrink the run that all tests share.
    if any('"runs/quickstart-pillars-seed0"' in code for code in examples):
        shutil.copytree(request.getfixturevalue("smoke_run"), "runs/quickstart-pillars-seed0")
    monkeypatch.setattr(wmplan, "run", toy_run)
    for code in examples:
        if 'load("runs/cart")' in code:  # the linear model is the quickest to train
            toy_run(
                "smoke", "runs/cart", overrides={"env.id": "my_env:Cart", "model.kind": "my_model:Linear"}
            )
        if ".render()" in code:
            request.getfixturevalue("opengl")
        exec(code, {"__name__": "__main__", "wmplan": wmplan})


@pytest.mark.parametrize(
    ("check", "example", "message"),
    [
        (check_command_line, "wmplan run smoke --sede 1", "--sede"),
        (check_command_line, "wmplan run smok", "smok"),
        (check_command_line, "wmplan run smoke --set train.steps=1", "train.steps"),
        (check_command_line, "wmplan run gap --set study.modls=1", "modls"),
        (check_command_line, "wmplan compare RUN --set planners.icem.bta=3", "bta"),
        (check_command_line, "wmplan compare RUN --planners cem,icm", "icm"),
        (check_command_line, "wmplan evaluate RUN --axes rols", "rols"),
        (check_command_line, "wmplan sweep smoke --out runs --grid agent.planer=cem", "planer"),
        (check_span, "wmplan.metrics.voe(possible, impossible)", "voe"),
        (check_span, "wmplan bench --seed N", "--seed"),
        (check_span, "--no-such-flag", "--no-such-flag"),
        (check_span, "--set env.pixels=sometimes", "env.pixels"),
        (check_span, "train.steps", "train.steps"),
        (check_span, "models.ensemble.membrs", "membrs"),
        (check_default, documentation.Default("agent.horizon", "-1"), "-1"),
        (check_toml, '[qualify.at_most]\n"utility.colision" = 0.1', "colision"),
    ],
)
def test_a_wrong_example_is_noticed(check, example, message):
    with pytest.raises(Exception, match=message):
        check(example)


def test_the_api_reference_is_up_to_date():
    script = ROOT / "tools" / "api_reference.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

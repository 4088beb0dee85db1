"""The documented interface of the last release still works: its names, signatures, flags and config keys.

released_api.json records that interface, so that no git history is needed. Entries are never edited or
removed to make a test pass: a failure here means that a user's script or config file would break.
"""

import inspect
import json
import pkgutil
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import msgspec
import pytest
import typer

import wmplan
from wmplan import catalog, registry
from wmplan.cli import app
from wmplan.config.loading import from_table
from wmplan.config.overrides import nested
from wmplan.config.schema import as_table
from wmplan.core.tables import convert, leaves
from wmplan.launch.study.plan import StudyTable
from wmplan.launch.sweep.plan import SweepTable
from wmplan.launch.sweep.slurm_config import SlurmConfig

TESTS = Path(__file__).parent
RELEASED = json.loads((TESTS / "released_api.json").read_text())
LAUNCH_TABLES = {"sweep": SweepTable, "slurm": SlurmConfig, "study": StudyTable}


def as_json(value):
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=str)))


def parameters(function):
    """Each as `name` or `name=default`. A keyword-only name starts with `:`, and a variadic one with `*`."""
    marks = {"KEYWORD_ONLY": ":", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    return [
        marks.get(p.kind.name, "") + name + ("" if p.default is p.empty else f"={p.default!r}")
        for name, p in inspect.signature(function).parameters.items()
        if name != "self"
    ]


def breaks(released, today):
    """The ways in which a call that was valid for the `released` parameters would now fail or differ."""

    def keeps(old, new):  # a required parameter may gain a default
        return old == new or old == new.partition("=")[0]

    positional = [p for p in released if p[0] not in ":*"]
    found = [
        f"{old} is no longer parameter {i}"
        for i, old in enumerate(positional)
        if i >= len(today) or not keeps(old, today[i])
    ]
    by_keyword = [p.removeprefix(":") for p in today]
    found += [
        f"{old} is gone or has another default"
        for old in released[len(positional) :]
        if not any(keeps(old.removeprefix(":"), new) for new in by_keyword)
    ]
    known = {p.removeprefix(":").partition("=")[0] for p in released}
    required = [p for p in by_keyword if "=" not in p and p[0] != "*"]
    return found + [f"{p} is new and required" for p in required if p not in known]


def unnamed(signature):
    return [f"p{i}{''.join(p.partition('=')[1:])}" for i, p in enumerate(signature)]


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def commands():
    """By command, each argument by its position and each flag by its spelling, with its default."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        spelt = {f"argument {i}": p for i, p in enumerate(arguments)}
        spelt |= {flag: p for p in command.params if p not in arguments for flag in p.opts + p.secondary_opts}
        found[name] = {
            flag: ("flag " if getattr(p, "is_flag", False) else "")
            + ("repeated " if p.multiple or p.nargs == -1 else "")
            + ("required" if p.required else f"default {p.default}")
            for flag, p in spelt.items()
        }
    return found


def resolve(name):
    if name.startswith("Policy."):  # users get this class from `load`, and never import it
        return getattr(get_type_hints(wmplan.load)["return"], name.partition(".")[2])
    return pkgutil.resolve_name(name)


def test_top_level_names_are_still_exported():
    for module, names in RELEASED["exports"].items():
        assert set(names) <= set(pkgutil.resolve_name(module).__all__)
        for name in names:
            resolve(f"{module}:{name}")
    assert issubclass(wmplan.InputError, ValueError) and issubclass(wmplan.RunError, RuntimeError)


def test_functions_and_classes_keep_their_parameters():
    found = {name: breaks(old, parameters(resolve(name))) for name, old in RELEASED["signatures"].items()}
    assert not {name: problems for name, problems in found.items() if problems}


def test_classes_keep_their_attributes():
    for name, attributes in RELEASED["attributes"].items():
        owner = resolve(name)
        declared = {key for base in owner.__mro__ for key in getattr(base, "__annotations__", {})}
        assert set(attributes) <= {*public(owner), *declared}, name


def test_a_class_written_for_the_release_still_fits_its_protocol():
    for name, members in RELEASED["protocols"].items():
        protocol = resolve(name)
        assert public(protocol) == sorted(members), name
        for member, old in members.items():
            if old is not None:  # None marks a property
                assert unnamed(parameters(getattr(protocol, member))) == unnamed(old), f"{name}.{member}"
    for name, abstract in RELEASED["abstract_methods"].items():
        assert resolve(name).__abstractmethods__ <= set(abstract), name


def test_built_in_names_mean_the_same_classes():
    for what, classes in RELEASED["registry"].items():
        for name, path in classes.items():
            assert registry.find(what, name) is resolve(path)
    for folder, names in RELEASED["catalog"].items():
        assert set(names) <= set(catalog.files(folder))


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_commands_keep_their_flags(command):
    released, today = RELEASED["commands"][command], commands()[command]
    assert {flag: today.get(flag) for flag in released} == released
    assert not [flag for flag in today.keys() - released.keys() if today[flag].endswith("required")]


def test_config_keys_are_accepted_and_keep_their_defaults():
    released = {key: value for table in RELEASED["config"].values() for key, value in table.items()}
    for config in from_table({}), from_table(nested(released)):
        today = dict(leaves(as_json(as_table(config))))
        assert {key: today.get(key) for key in released} == released


def test_tables_that_are_empty_by_default_still_take_entries():
    entries = RELEASED["table_entries"]
    today = dict(leaves(as_table(from_table(nested(entries)))))
    assert {key: today.get(key) for key in entries} == entries


@pytest.mark.parametrize("table", RELEASED["options"])
def test_model_and_planner_options_are_accepted_and_keep_their_defaults(table):
    released, (what, name) = RELEASED["options"][table], table.split("s.", 1)
    config = from_table(nested({table: released}))
    for given in {}, as_table(config)[f"{what}s"][name]:
        today = registry.options(what, name, given)
        assert {key: today.get(key) for key in released} == released


@pytest.mark.parametrize("table", RELEASED["launch"])
def test_sweep_slurm_and_study_keys_are_accepted_and_keep_their_defaults(table):
    released = RELEASED["launch"][table]
    for given in {}, released:
        today = as_json(convert(given, LAUNCH_TABLES[table]))
        assert {key: today.get(key) for key in released} == released


@pytest.mark.parametrize(
    ("today", "is_break"),
    [
        (["a", "b=1", ":c=2"], False),
        (["a=0", "b=1", "d=3", "c=2"], False),
        (["x", "b=1", ":c=2"], True),
        (["a", "d=3", "b=1", ":c=2"], True),
        (["a", "b=2", ":c=2"], True),
        (["a", ":b=1", ":c=2"], True),
        (["a", "b=1"], True),
        (["a", "b=1", ":c=2", ":d"], True),
    ],
)
def test_a_changed_signature_is_noticed(today, is_break):
    assert bool(breaks(["a", "b=1", ":c=2"], today)) == is_break


def test_the_api_reference_is_up_to_date():
    script = TESTS.parent / "tools" / "api_reference.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

"""From an experiment or a sweep file, and flags, to the list of runs."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from wmplan.config import loading
from wmplan.config.overrides import Overrides, listed, named, nested, parse_value
from wmplan.config.schema import Config
from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable, convert, leaves, merge
from wmplan.experiment import adaptation, assembly, offline, unused_settings
from wmplan.launch.sweep.slurm_config import SlurmConfig

MAX_RUNS = 10_000
Names = str | Sequence[Any] | None  # "a,b" or ["a", "b"]
Grid = Sequence[str] | Mapping[str, Sequence[Any]]  # ["train.batch=16,32"] or {"train.batch": [16, 32]}


class SweepTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """[sweep]. The file's other keys apply to every run."""

    experiment: str = ""
    tasks: list[str] | str = ""
    agents: list[str] | str = ""
    seeds: list[int] | int | str = ""
    grid: RawTable = {}


class Entry(NamedTuple):
    name: str  # of its folder
    point: RawTable  # its value for each swept key, without the seed
    config: Config
    overrides: RawTable  # the settings that were given beside the files

    def with_seed(self, seed: int) -> "Entry":
        config = msgspec.structs.replace(self.config, seed=seed)
        return self._replace(name=_name(self.point, seed), config=config)


class Plan(NamedTuple):
    points: list[list[Entry]]  # each holds the seeds of one config
    slurm: SlurmConfig


def make_plan(
    experiment: str | Path,
    seeds: Names,
    grid: Grid,
    tasks: Names,
    agents: Names,
    overrides: Overrides,
    quiet: bool = False,
) -> Plan:
    """A flag replaces the file's axis of the same name."""
    file = loading.read_experiment(experiment)
    if "sweep" in (given := nested(overrides)):
        raise InputError("Set a sweep's axes with --seeds, --tasks, --agents and --grid, not with --set.")
    table = convert(file.pop("sweep", {}), SweepTable, "sweep")
    base = loading.read_experiment(table.experiment) if table.experiment else file
    changes = merge(file, given) if table.experiment else dict(given)
    slurm = merge({"slurm": base.pop("slurm", {})}, {"slurm": changes.pop("slurm", {})})["slurm"]

    axes = _with_names(dict(leaves(table.grid)), table.tasks, table.agents)
    axes |= _with_names(_grid(grid), tasks, agents)
    for key, values in axes.items():
        if key == "seed":
            raise InputError("The seed is no key of the grid. Use --seeds, or seeds in [sweep].")
        if not isinstance(values, list) or not values:
            raise InputError(f"The grid needs a list of at least one value for {key}.")
    numbers = _seeds(table.seeds if seeds is None else seeds, required=seeds is not None)
    _check_size(math.prod(map(len, axes.values())) * max(len(numbers), 1))

    runs = []  # one for each point, before its seeds
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        config = _config(base, changes, point)
        runs.append(Entry(_name(point, config.seed), point, config, merge(given, nested(point))))
    check_settings(runs, file, base, quiet)
    seen: dict[bytes, Entry] = {}
    for run in runs:
        if (first := seen.setdefault(msgspec.json.encode(run.config), run)) is not run:
            raise InputError(f"{_shown(first.point)} and {_shown(run.point)} are the same run. Drop one.")
    points = [[run.with_seed(seed) for seed in numbers or [run.config.seed]] for run in runs]
    return Plan(points, convert(slurm, SlurmConfig, "slurm"))


def check_settings(entries: list[Entry], file: RawTable, base: RawTable, quiet: bool) -> None:
    """Refuses options for a model that none of the runs has. `base` is the experiment that `file` names."""
    kinds = {entry.config.model.kind for entry in entries}
    unused_settings.check_file(base, kinds, quiet)
    if file is not base:
        unused_settings.check_file(file, kinds, quiet, base)
    for entry in entries:
        unused_settings.check_overrides(entry.overrides, kinds)


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        count = f"{runs:,}" if runs < 10**15 else "too many"
        raise InputError(f"This sweep has {count} runs, and the limit is {MAX_RUNS:,}. Split it up.")


def _with_names(grid: RawTable, tasks: Names, agents: Names) -> RawTable:
    axes = {key: names for key, names in (("env.id", listed(tasks)), ("preset", listed(agents))) if names}
    for key in axes.keys() & grid.keys():
        raise InputError(f"{key} is given twice: in the grid, and as tasks or agents.")
    return axes | grid


def _grid(grid: Grid) -> RawTable:
    if isinstance(grid, Mapping):
        return {key: named(values) for key, values in grid.items()}
    axes: RawTable = {}
    for text in [grid] if isinstance(grid, str) else grid:
        key, equals, values = (part.strip() for part in text.partition("="))
        if not equals or key in axes:
            raise InputError(f"--grid takes KEY=a,b once for each key, such as train.batch=16,32: {text!r}")
        array = parse_value(f"[{values}]")  # as a TOML array, in which a value may hold a comma
        axes[key] = array if isinstance(array, list) else [parse_value(value) for value in listed(values)]
    return axes


def _seeds(given: Names | int, required: bool) -> list[int]:
    """Numbers, and ranges such as 0-7 with both ends."""
    seeds: dict[int, None] = {}
    for text in listed([given] if isinstance(given, int) else given):
        found = re.fullmatch(r"(\d{1,10})(?:\s*-\s*(\d{1,10}))?", text)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span or span[-1] >= 2**32:
            raise InputError(f"Seeds are whole numbers under 2^32, written 0,1,2 or 0-7, not {text[:40]!r}.")
        _check_size(max(len(span), len(seeds)))
        seeds |= dict.fromkeys(span)
    if required and not seeds:
        raise InputError("--seeds names no seed. Write 0,1,2 or 0-7.")
    return list(seeds)


def _config(base: RawTable, changes: RawTable, point: RawTable) -> Config:
    try:
        given = merge(changes, nested(point))
        if "preset" in point:  # it wins over the experiment, or the run would not be of the agent named
            pixels = loading.from_table(merge(base, given)).env.pixels
            agent = loading.for_observations(loading.read_preset(point["preset"]), pixels)
            agent.pop("description", None)
            given = merge(agent, given)
        config = loading.from_table(merge(adaptation.choose(base, given).table, given))
        return assembly.resolve(offline.with_recorded_repeat(config))
    except InputError as error:
        raise error_at(error, point) from None


def error_at(error: InputError, point: RawTable) -> InputError:
    return InputError(f"With {_shown(point)}: {error}") if point else error


def _shown(point: RawTable) -> str:
    return ", ".join(f"{key}={value!r:.60}" for key, value in point.items())


def _name(point: RawTable, seed: int | str) -> str:
    """Safe on any file system. The digest keeps apart values that read alike here, such as a/b and a-b."""
    if not point:
        return f"seed{seed}"
    words = [
        str(value) if key in ("env.id", "preset") else f"{key.rpartition('.')[2]} {value}"
        for key, value in sorted(point.items())
    ]
    readable = "_".join(re.sub(r"[^a-z0-9]+", "-", word.lower()).strip("-") for word in words)
    digest = hashlib.sha256(json.dumps(point, sort_keys=True, default=str).encode()).hexdigest()
    return f"{readable[:80]}-{digest[:8]}-seed{seed}".lstrip("-_")

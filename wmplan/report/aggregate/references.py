"""Reads a file given as --reference: DreamerV3's JSON, TD-MPC2's CSV, or wmplan's own curves."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import msgspec

from wmplan.core.errors import InputError
from wmplan.report.aggregate import curves_csv, dmc
from wmplan.report.aggregate.csv_rows import CsvRow, read_rows, read_text
from wmplan.report.aggregate.curves import Group, Point, Seed, Task

_ACTION_REPEAT = 2
_CAVEAT = "The file states neither its step unit nor its action repeat: env steps at repeat 2 are assumed."
_TDMPC2_COLUMNS = ("step", "reward", "seed")


class _DreamerRun(msgspec.Struct):
    task: str
    method: str
    seed: Annotated[float, msgspec.Meta(multiple_of=1)]  # some programs write 0 as 0.0
    xs: list[float]
    ys: list[float]


def read_reference(path: Path) -> list[Group]:
    """The content decides which kind of file it is, since a browser may unpack it and keep its name."""
    text = read_text(path)
    if text.lstrip().startswith(("[", "{")):
        return _dreamerv3(path, text)
    rows = read_rows(path, text)
    columns = rows[0].cells.keys()
    if "format" in columns:
        curves_csv.check_format(rows)
    wanted = curves_csv.REQUIRED_COLUMNS if "format" in columns else _TDMPC2_COLUMNS
    if missing := [name for name in wanted if name not in columns]:
        raise InputError(
            f"{path} has no column {missing[0]!r}. Its first line must be a header with "
            f"{', '.join(_TDMPC2_COLUMNS)}, as in TD-MPC2's results, or that of an exported curves.csv."
        )
    return curves_csv.as_groups(rows, str(path)) if "format" in columns else [_tdmpc2(path, rows)]


def _dreamerv3(path: Path, text: str) -> list[Group]:
    try:
        runs = msgspec.json.decode(text, type=list[_DreamerRun])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a dm_control score file of DreamerV3, a list of runs with task, method, seed, "
            f"xs and ys: {error}."
        ) from None
    tasks = [dmc.split_name(run.task) for run in runs]
    if not any(tasks):
        raise InputError(f"{path} holds no dm_control task.")
    kinds = set(re.findall("proprio|vision", path.name.lower()))
    if len(kinds) != 1:
        raise InputError(
            f"Only its name tells whether {path} is from states or from pixels. Put `proprio` or `vision` "
            "in it, as in dmc_proprio-dreamerv3.json.gz."
        )
    found: dict[tuple[str, str], dict[int, Seed]] = defaultdict(dict)
    for run, task in zip(runs, tasks, strict=True):
        if task is None:
            continue
        number = int(run.seed)
        seeds = found[task[1], run.method]
        location = f"{path}, seed {number} of {run.task}"
        if number in seeds:
            raise InputError(f"{location} comes twice, which is no replication.")
        if len(run.xs) != len(run.ys):
            raise InputError(f"{location} has {len(run.xs)} xs but {len(run.ys)} ys.")
        seeds[number] = _seed(location, number, list(zip(run.xs, run.ys, strict=True)))
    return [
        Group(Task(env, "vision" in kinds), method, _ACTION_REPEAT, [*seeds.values()], str(path), _CAVEAT)
        for (env, method), seeds in found.items()
    ]


def _tdmpc2(path: Path, rows: list[CsvRow]) -> Group:
    """TD-MPC2's repository has results/<method>/<task>.csv, so the path gives the method and the task."""
    name = dmc.split_name(re.sub(r"( \(\d+\))?(\.[a-zA-Z]+)*$", "", path.name, count=1))
    if name is None:
        raise InputError(f"Only its name tells the task of {path}. Name it as in walker-walk.csv.")
    folder = path.absolute().parent.name
    method = name[0] or folder
    pixels = "pixels" in name[0].lower() or folder.lower().endswith("-pixels")
    pairs: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for row in rows:
        pairs[row.integer("seed")].append((row.integer("step"), row.number("reward", 0, dmc.MAX_RETURN)))
    seeds = [_seed(f"{path}, seed {number}", number, pairs[number]) for number in sorted(pairs)]
    return Group(Task(name[1], pixels), method, _ACTION_REPEAT, seeds, str(path), _CAVEAT)


def _seed(location: str, number: int, pairs: list[tuple[float, float]]) -> Seed:
    if len({x for x, _ in pairs}) < len(pairs):
        raise InputError(f"{location} has two scores at one step.")
    for x, y in pairs:
        if not (x >= 0 and x % 1 == 0 and 0 <= y <= dmc.MAX_RETURN):
            raise InputError(
                f"{location} has the return {y:g} at step {x:g}. Steps must be whole, and returns from 0 to "
                f"{dmc.MAX_RETURN}."
            )
    return Seed(number, [Point(int(x), None, {"return": y}) for x, y in sorted(pairs)])

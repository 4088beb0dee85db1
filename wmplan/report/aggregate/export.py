"""Figures as PNG and PDF, and their numbers as CSV, LaTeX and Markdown, for papers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wmplan.core.errors import InputError
from wmplan.metrics.intervals import Interval
from wmplan.report.aggregate import curves_csv
from wmplan.report.aggregate.curves import SCORES
from wmplan.report.aggregate.overview import Overview, OverviewNumbers
from wmplan.report.canvas import as_pdf, as_png
from wmplan.runs.folder import RunFolder, as_csv, write_bytes

FORMAT = 1  # of the tables whose rows do not carry their own
DPI = 300
_OWN_NAMES = re.compile(
    r"(curves|scores|references|iqm|profiles)\.csv|tables\.(tex|md)"
    rf"|(({'|'.join(SCORES)})-\w+|across_tasks-\d+)\.(png|pdf)"
    r"|compare-[\w-]+\.(csv|png|pdf)"
)


def check_destination(folder: Path, references: Sequence[str | Path]) -> None:
    for path in (Path(reference).resolve() for reference in references):
        if path.parent == folder.resolve() and _OWN_NAMES.fullmatch(path.name):
            raise InputError(f"--export would write over the reference {path}. Choose another folder.")


def write_export(
    path: Path,
    overview: Overview,
    figures: dict[str, Figure],
    texts: dict[str, str],
    by_section: Sequence[dict[str, bytes]] = (),
) -> list[Path]:
    """`figures` are by the stem of their files, and the others by the name of theirs.

    If several sections have files of their own, each name ends in its section's number among them.
    """
    contents = {name: text.encode() for name, text in texts.items()}
    tables = {"curves.csv": curves_csv.as_rows(overview.groups), **_tables(overview.numbers)}
    contents |= table_files(tables) | figure_files(figures)
    by_section = list(filter(None, by_section))
    for number, files in enumerate(by_section, 1):
        for name, content in files.items():
            contents[name.replace(".", f"-{number}.") if len(by_section) > 1 else name] = content
    return write_files(path, contents)


def table_files(tables: Mapping[str, Sequence[Mapping[str, object]]]) -> dict[str, bytes]:
    """A CSV for each table that has rows."""
    return {
        name: as_csv([{"format": FORMAT, **row} for row in rows]).encode()
        for name, rows in tables.items()
        if rows
    }


def figure_files(figures: Mapping[str, Figure]) -> dict[str, bytes]:
    contents = {}
    for stem, figure in figures.items():
        contents[f"{stem}.png"] = as_png(figure, DPI)
        contents[f"{stem}.pdf"] = as_pdf(figure)
    return contents


def write_files(path: Path, contents: Mapping[str, bytes], outdated: Sequence[str] = ()) -> list[Path]:
    """An earlier export that differs moves to earlier/, and with it the files named `outdated`."""
    folder = RunFolder(path).writable()
    folder.check(*contents)
    is_same = all(folder.read_bytes(name) == content for name, content in contents.items())
    if outdated or not is_same:
        with folder.new_result(*contents, *outdated):
            for name, content in contents.items():
                write_bytes(path / name, content)
    return [path / name for name in contents]


def leftovers(folder: Path, written: list[Path]) -> list[str]:
    """Warns of files from an earlier export, which could be mistaken for results of these runs."""
    old = sorted(p.name for p in folder.iterdir() if _OWN_NAMES.fullmatch(p.name) and p not in written)
    return [f"{folder} also holds files that are not of these runs: {', '.join(old)}."] if old else []


def _tables(numbers: OverviewNumbers) -> dict[str, Sequence[Mapping[str, object]]]:
    iqm, profiles = [], []
    for pool in numbers["aggregates"]:
        about = {"scale": pool["scale"], "observation": pool["observation"], "env_steps": pool["env_steps"]}
        for agent, figures in pool["agents"].items():
            own = about | {"tasks": "; ".join(pool["tasks"]), "agent": agent, "runs": figures["runs"]}
            iqm.append(own | interval_columns("iqm", figures["iqm"]))
            profile = figures["profile"]
            for i, threshold in enumerate(pool["thresholds"]):
                low, high = (values[i] if values else None for values in (profile["low"], profile["high"]))
                share: Interval = {"mean": profile["mean"][i], "low": low, "high": high}
                profiles.append(own | {"threshold": threshold} | interval_columns("share", share))
    scores = []
    for group in numbers["scores"]:
        row = {k: len(v) if isinstance(v, list) else v for k, v in group.items() if k not in SCORES}
        scores.append(
            row | {k: v for score in SCORES for k, v in interval_columns(score, group[score]).items()}
        )
    return {
        "scores.csv": scores,
        "references.csv": numbers["references"],
        "iqm.csv": iqm,
        "profiles.csv": profiles,
    }


def interval_columns(name: str, interval: Interval | None) -> dict[str, object]:
    values = (interval["mean"], interval["low"], interval["high"]) if interval else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))

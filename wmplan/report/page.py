"""`wmplan report`: one HTML file, with its pictures inside it. Only a sortable table adds a script."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from wmplan import registry
from wmplan.core.errors import InputError
from wmplan.report import earlier, markup, sections
from wmplan.report.aggregate.export import check_destination, leftovers, write_export
from wmplan.report.aggregate.overview import OverviewNumbers, make_overview
from wmplan.report.canvas import DRAWING, STYLE
from wmplan.report.stored import Run, read_run, reading
from wmplan.runs.folder import RunFolder, check_file, write_text
from wmplan.runs.ledger import Owner, owner

_RESULT_FILES = registry.BUILT_IN["section"]
_KIND = "report.html"  # whatever its name, a page replaces only another page
MAX_RUNS_DRAWN = 6  # beyond that, the pictures of single runs would make the page slow and large


class Report(OverviewNumbers):
    report: str  # the path of the page
    exported: list[str]  # the paths of the exported files


def write_report(runs: Sequence[str | Path], out: str | Path | None = None, *, first: str = "") -> Path:
    """By default report.html, in the run's folder for one run and in the working folder for several."""
    return Path(report(runs, out, first=first)["report"])


def report(
    runs: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    references: Sequence[str | Path] = (),
    published: bool = True,
    export: str | Path | None = None,
    warnings: Sequence[str] = (),
    first: str = "",
) -> Report:
    """Writes the page and any export, and returns their paths with the numbers across seeds and tasks.

    `first` names a file of results, such as compare.json, whose section goes before the run's own.
    """
    if not runs:
        raise InputError("Name at least one run to report on.")
    if export:
        check_destination(Path(export), references)
    path = Path(out or Path(runs[0] if len(runs) == 1 else ".", "report.html"))
    folders = [RunFolder(run) for run in runs]
    # A folder may hold another command's results, such as a comparison, and no run.
    stored = [read_run(f) for f in folders if f.config.exists() or not _results(f)]
    check_file(path, _KIND)
    overview = make_overview(stored, references, published)
    exported: list[Path] = []
    overview.numbers["warnings"][:0] = warnings
    with DRAWING, matplotlib.rc_context(STYLE):
        shown = _sections_by_folder(folders, stored, first)
        is_study = len(stored) > 1 or warnings
        is_shown = is_study or overview.references or references
        drawings = sections.overview_drawings(overview) if is_shown or export else {}
        if is_study:
            opening = sections.overview_section(
                f"{len(stored)} run{'s' * (len(stored) > 1)}", overview, drawings
            )
            opening = opening._replace(tables=sections.verdicts(stored) + opening.tables)
            shown = [opening, *(section._replace(folded=True) for section in shown)]
        elif is_shown:
            shown.append(sections.overview_section("Beside the references", overview, drawings))
        if export:
            figures = {name: drawing.figure for name, drawing in drawings.items() if drawing.figure}
            texts = {"tables.tex": markup.as_latex(shown), "tables.md": markup.as_markdown(shown)}
            files = [section.files() for section in shown]
            exported = write_export(Path(export), overview, figures, texts, files)
        if len(folders) == 1:
            shown += earlier.sections(folders[0])
    write_text(path, render("page.html", sections=shown, brief=len(stored) > MAX_RUNS_DRAWN), _KIND)
    stale = leftovers(Path(export), exported) if export else []
    return {
        "report": str(path),
        "exported": list(map(str, exported)),
        **overview.numbers,
        "warnings": overview.numbers["warnings"] + stale,
    }


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("wmplan.report", "."), autoescape=True)
    return templates.get_template(template).render(**values)


def _sections_by_folder(folders: list[RunFolder], stored: list[Run], first: str) -> list[sections.Section]:
    runs = {run.folder: run for run in stored}
    found = []
    for path, folder in {folder.path.resolve(): folder for folder in folders}.items():
        with reading(folder):
            results = {name: registry.find("section", name)(own) for name, own in _results(folder).items()}
            if first in results:
                found.append(results.pop(first))
            if folder in runs:
                name = path.name if len(folders) == 1 else str(folder.path)
                found.append(sections.run_section(runs[folder], name, len(stored) <= MAX_RUNS_DRAWN))
            found += results.values()
    return found


def _results(folder: RunFolder) -> dict[str, Any]:
    """By file name. A file of the user's that has such a name is no result."""
    names = [name for name in _RESULT_FILES if owner(folder.path / name) in (Owner.WMPLAN, Owner.EDITED)]
    return {name: saved for name in names if (saved := folder.read_json(name))}

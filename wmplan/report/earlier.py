"""The report's sections on the results that later ones took the place of."""

from functools import partial

from wmplan import registry
from wmplan.core.errors import InputError
from wmplan.report.sections import Section, summary_section
from wmplan.report.stored import reading
from wmplan.runs.folder import EARLIER, RunFolder

MAX_SHOWN = 8  # of each kind, since every one is drawn again whenever the page is written
_SUMMARY = "summary.json"


def sections(folder: RunFolder) -> list[Section]:
    """Newest first within each kind. Each is titled with the file that holds it."""
    found = []
    for name in _SUMMARY, *registry.BUILT_IN["section"]:
        for count, kept in enumerate(folder.earlier(name)):
            section = _read(kept, name) if count < MAX_SHOWN else _note("It is too old to be drawn here.")
            title = f"{section.title} in {EARLIER}/{kept.path.name}/{name}"
            found.append(section._replace(title=title, folded=True, earlier=True))
    return found


def _read(kept: RunFolder, name: str) -> Section:
    """Damage to an earlier result must not cost the report of the newest."""
    try:
        with reading(kept):
            draw = partial(summary_section, "Run") if name == _SUMMARY else registry.find("section", name)
            return draw(kept.read_json(name))
    except InputError as error:
        return _note(str(error))


def _note(text: str) -> Section:
    return Section("Result", text, [], [], [])

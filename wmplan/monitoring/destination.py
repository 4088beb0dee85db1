"""The files that `wmplan monitor` writes, and the check that they take nothing else's place."""

from collections import Counter
from pathlib import Path

from wmplan import registry
from wmplan.core.errors import InputError
from wmplan.runs.folder import CONFIG, EARLIER, RunFolder, check_file

RESULT = "monitor.json"
SAVED_MONITOR = "saved monitor"  # the kind of file that --save writes
_REPORT = "report.html"


def csv_names(paths: list[Path]) -> list[str]:
    """Logs that share a name are told apart by their folder and their place in the list."""
    stems = Counter(path.stem.casefold() for path in paths)
    words = [
        path.stem if stems[path.stem.casefold()] == 1 else f"{path.resolve().parent.name}-{path.stem}-{i}"
        for i, path in enumerate(paths, 1)
    ]
    return [f"{word[-150:]}.rows.csv" for word in words]


def check_destination(folder: RunFolder, logs: list[Path], save: Path | None) -> None:
    folder.check_holds_no_other_run()
    names = [RESULT, _REPORT, *csv_names(logs)]
    written = [folder.path / name for name in names] + ([save] if save else [])
    if clash := set(map(_place, written)) & set(map(_place, logs)):
        log = next(path for path in logs if _place(path) in clash)
        raise InputError(f"{log} would be written over. Choose another --out or --save.")
    folder.check(*names)
    if not save:
        return
    # The report would take a saved monitor with one of these names for another command's result.
    reserved = [folder.path / name for name in (*names, *registry.BUILT_IN["section"], CONFIG, EARLIER)]
    if _place(save) in map(_place, [*reserved, folder.path, *folder.path.resolve().parents]):
        raise InputError(f"The results need the name {save}. Give --save another, such as fitted.json.")
    check_file(save, SAVED_MONITOR)


def _place(path: Path) -> str:
    """Some file systems ignore case."""
    return str(path.resolve()).casefold()

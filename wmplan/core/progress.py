"""Progress bars and notices, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def _console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)


def notice(text: str, quiet: bool = False) -> None:
    _console(quiet).print(text, soft_wrap=True)


@contextmanager
def bar(label: str, total: int, quiet: bool, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields a function that advances the bar, by 1 unless told otherwise. The bar leaves no line behind."""
    console = _console(quiet)
    is_watched = console.is_interactive or console.is_jupyter  # in a log, each bar would leave a blank line
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    disable = quiet or not is_watched
    with Progress(
        *columns, console=console, disable=disable, transient=True, refresh_per_second=2
    ) as progress:
        task = progress.add_task(label, total=total, completed=done)
        yield lambda steps=1: progress.advance(task, steps)

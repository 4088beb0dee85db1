"""Everything that knows of an older format. Each migration is applied once, at loading."""

from pathlib import Path

from wmplan.core.errors import InputError


def check_format(path: Path, found: object, *readable: int) -> None:
    if found not in readable:
        raise InputError(
            f"{path} has format {found!r}; this wmplan reads {max(readable)}. A newer one may read it."
        )

"""Users' own objects, which a config names as `module:object`.

The Python API also takes the objects themselves. One that cannot be imported, such as a class defined inside
a function, is stored as `object:<name>`, and is known only during the call that was given it.
"""

import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from wmplan.core.errors import InputError

_UNIMPORTABLE = "object:"
_given: ContextVar[dict[str, Any] | None] = ContextVar("given", default=None)


@contextmanager
def accepting_objects() -> Iterator[None]:
    """Decorates a function of the API whose work stays in this process."""
    token = _given.set(dict(_given.get() or {}))
    try:
        yield
    finally:
        _given.reset(token)


def name_of(thing: Any) -> str:
    given, name = _given.get(), f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '')}"
    with suppress(ImportError, AttributeError, ValueError):
        if pkgutil.resolve_name(name) is thing and (given is not None or not name.startswith("__main__:")):
            return name
    if given is None:
        raise InputError(
            f"This command starts other processes, which cannot import {thing!r:.80}. Define it at the top "
            "level of a module other than the script that is run."
        )
    name = _UNIMPORTABLE + re.sub(r"\W", "", getattr(thing, "__name__", type(thing).__name__))
    while given.setdefault(name, thing) is not thing:
        name += "_"
    return name


def import_object(name: str) -> Any:
    if name in (given := _given.get() or {}):
        return given[name]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if name.startswith((_UNIMPORTABLE, "__main__:")):
            raise InputError(
                f"This run was made from the Python object {name.partition(':')[2]}, which cannot be "
                "imported. Pass the object again from Python, under the key that holds "
                f"{name!r} in the run's config.toml, as in overrides={{'model.kind': MyModel}}."
            ) from None
        raise InputError(
            f"Cannot import {name!r}: {error}. Write module:object, with the module in the current "
            "folder or on PYTHONPATH."
        ) from None

"""Users' own objects, which a config names as `module:object`.

The Python API also takes the objects themselves. One that cannot be imported, such as a class defined inside
a function, is stored as `object:<name>`, and is known only during the call that was given it.
"""

import importlib.util
import pkgutil
import re
import sysconfig
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from wmplan.core.errors import InputError

_UNIMPORTABLE = "object:"
_given: ContextVar[dict[str, Any] | None] = ContextVar("given", default=None)
_remembered: dict[Hashable, weakref.WeakValueDictionary[str, Any]] = {}


@contextmanager
def accepting_objects() -> Iterator[None]:
    """Decorates a function of the API whose work stays in this process."""
    token = _given.set(dict(_given.get() or {}))
    try:
        yield
    finally:
        _given.reset(token)


def name_of(thing: Any) -> str:
    given = _given.get()
    name = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '')}"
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


def is_local(name: str) -> bool:
    """Whether no other process could import it."""
    return name.startswith((_UNIMPORTABLE, "__main__:"))


def remember(key: Hashable) -> None:
    """Lets `recall` find this call's objects, for as long as the user keeps them alive."""
    kept = _remembered[key] = weakref.WeakValueDictionary()
    for name, thing in (_given.get() or {}).items():
        with suppress(TypeError):  # some objects cannot be weakly referenced
            kept[name] = thing


def recall(key: Hashable) -> None:
    """Adds the remembered objects to this call's. One that was passed to this call wins."""
    if (given := _given.get()) is not None:
        for name, thing in _remembered.get(key, {}).items():
            given.setdefault(name, thing)


def import_object(name: str) -> Any:
    if name in (given := _given.get() or {}):
        return given[name]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if is_local(name):
            raise InputError(
                f"This run was made from the Python object {name.partition(':')[2]}, which cannot be "
                "imported. Pass the object again from Python, under the key that holds "
                f"{name!r} in the run's config.toml, as in overrides={{'model.kind': MyModel}}."
            ) from None
        raise InputError(
            f"Cannot import {name!r}: {error}. Write module:object, with the module in the current "
            "folder or on PYTHONPATH."
        ) from None


def users_folder(name: str) -> str | None:
    """Where this process would find the module, unless that is among its own installed packages."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name.partition(":")[0].partition(".")[0])
        if spec and spec.has_location and spec.origin:
            folder = Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]
            is_installed = {"site-packages", "dist-packages"} & set(folder.parts)
            if not is_installed and not folder.is_relative_to(sysconfig.get_path("stdlib")):
                return str(folder)
    return None

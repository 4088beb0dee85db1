"""The files of the user's own code that a config names. Installed packages are left out."""

import ast
import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from wmplan.core.objects import is_local, users_folder

SCENE_FILES = ("scene.xml", "task.toml")
# Seeds in one program are threads, and `ast.parse` of Python 3.11 may fail if two of them call it at once.
_PARSING = threading.Lock()


def has_users_code(settings: Any) -> bool:
    return any(is_local(name) or _files(name) for name in _names(settings))


def source_digest(settings: Any) -> str:
    """Of the modules named in `settings`, which is a config or a part of one, and of those that they import.

    Comments and layout do not count. Empty if there are no such modules.
    """
    pending = [file for name in _names(settings) if not is_local(name) for file in _files(name)]
    texts: dict[Path, str] = {}
    while pending:
        if (file := pending.pop()) not in texts:
            texts[file], imported = _read(file)
            pending += [found for module in imported for found in _files(module)]
    return hashlib.sha256("\n".join(sorted(texts.values())).encode()).hexdigest()[:16] if texts else ""


def _names(settings: Any) -> Iterator[str]:
    """Each `module:object`. Some follow a prefix, as in gym:module:Id-v0 and ppo=module:model."""
    if isinstance(settings, msgspec.Struct):
        yield from _names(msgspec.structs.astuple(settings))
    elif isinstance(settings, dict):
        yield from _names(list(settings.values()))
    elif isinstance(settings, list | tuple):
        for entry in settings:
            yield from _names(entry)
    elif isinstance(settings, str):
        for entry in settings.split(","):
            name = entry.rpartition("=")[2].strip().removeprefix("gym:")
            if ":" in name and " " not in name:
                yield name


def _files(name: str) -> list[Path]:
    """Of the module that `name` starts with, or of its whole package."""
    top = name.partition(":")[0].partition(".")[0]
    if top == "wmplan" or not (folder := users_folder(top)):
        return []
    package = Path(folder, top)
    if (package / "__init__.py").is_file():
        return [file for pattern in ("*.py", *SCENE_FILES) for file in package.rglob(pattern)]
    return [package.with_suffix(".py")]


def _read(file: Path) -> tuple[str, list[str]]:
    """What counts of a file, and the modules that it imports."""
    content = b""
    with suppress(OSError, SyntaxError, ValueError):
        content = file.read_bytes()
        if file.suffix == ".py":
            with _PARSING:
                tree = ast.parse(content)
            return ast.unparse(tree), list(_imports(tree))
    return content.decode(errors="replace"), []


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module

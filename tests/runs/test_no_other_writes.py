"""Outside wmplan/runs, no code writes or deletes a file in a way that escapes the ledger."""

import ast
from pathlib import Path

import wmplan

PACKAGE = Path(wmplan.__file__).parent
METHODS = {"write_text", "write_bytes", "unlink", "rmdir", "rmtree", "touch", "copyfile", "copytree", "move"}
WRITERS = {"savez", "savez_compressed", "open"}  # these take a path or a stream
EXEMPT = {
    "core/machine.py",  # wmplan's own cache of compiled programs
    "core/pipe/wire.py",  # pipes
    "launch/suites.py",  # wmplan's own folder of interpreters
    "launch/sweep/local.py",  # appends to a log whose owner it has checked
}


def escapes(source):
    """The lines that write anywhere but to memory, or to the `partial` file that `replacing` yields."""
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    return [call.lineno for call in calls if writes(call) and not is_safe(call)]


def writes(call):
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if name == "open":
        texts = [node.value for node in ast.walk(call) if isinstance(node, ast.Constant)]
        return any(text in ("w", "wb", "a", "ab", "r+", "r+b") for text in texts)
    return isinstance(call.func, ast.Attribute) and name in METHODS | WRITERS


def is_safe(call):
    target = ast.unparse(call.func) + "".join(map(ast.unparse, call.args[:1]))
    return "partial" in target or "BytesIO" in target


def test_the_search_finds_a_write():
    source = "path.unlink()\nopen(path, 'w')\nnp.savez(path)\npartial.open('wb')\npath.open('rb')"
    assert escapes(source) == [1, 2, 3]


def test_every_write_goes_through_the_ledger():
    sources = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    found = [
        f"{name}:{line}"
        for name, path in sources.items()
        if name not in EXEMPT and not name.startswith("runs/")
        for line in escapes(path.read_text())
    ]
    assert found == []

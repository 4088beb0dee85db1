"""Writes docs/api.md from signatures and docstrings. With --check, it only fails if that file is stale.

griffe reads the source without running it, so this needs neither JAX nor any extra.
"""

import sys
import textwrap
from pathlib import Path

import griffe

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
MODULES = [
    "wmplan",
    "wmplan.core.protocols",
    "wmplan.envs.task",
    "wmplan.planners.sampling",
    "wmplan.evaluation.axis",
    "wmplan.evaluation.context",
    "wmplan.metrics",
]
# Types that users receive from a module's functions and need not import.
RECEIVED = {
    "wmplan": ["experiment.policy.Policy"],
    "wmplan.core.protocols": ["core.spec.Spec", *(f"core.episode.{n}" for n in ("Step", "Batch", "Episode"))],
    "wmplan.evaluation.context": ["evaluation.utility.scores.Rollouts"],
}
WIDTH = 100
INTRODUCTION = """\
# API reference

`make docs` generates this page from the source, so edit the docstrings and not the page.
[Runs](runs.md#from-python) and [Extending](extending.md) have examples.
"""


def source(thing: griffe.Object, first: int | None = None) -> list[str]:
    return thing.lines_collection[thing.filepath][(first or thing.lineno) - 1 : thing.endlineno]


def docstring(thing: griffe.Object) -> list[str]:
    if not thing.docstring:
        return []
    text = thing.docstring.value
    return (f'"""{text}\n"""' if "\n" in text else f'"""{text}"""').splitlines()


def indented(lines: list[str]) -> list[str]:
    return textwrap.indent("\n".join(lines), "    ").splitlines()


def decorators(thing: griffe.Class | griffe.Function) -> list[str]:
    return [f"@{decorator.value}" for decorator in thing.decorators]


def signature(function: griffe.Function) -> list[str]:
    kinds = griffe.ParameterKind
    parts = []
    for p in function.parameters:
        if p.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(p.kind, "")
        default = f" = {p.default}" if p.default is not None and not stars else ""
        parts.append(stars + p.name + (f": {p.annotation}" if p.annotation else "") + default)
    start = f"def {function.name}("
    end = f") -> {function.returns}"
    line = start + ", ".join(parts) + end
    return [line] if len(line) <= WIDTH else [start, *(f"    {part}," for part in parts), end]


def member(thing: griffe.Object) -> list[str]:
    """As it would stand in a stub file. A field keeps the comment on its line, which gives its shape."""
    if isinstance(thing, griffe.Function):
        head = decorators(thing) + signature(thing)
    elif "property" in thing.labels:
        head = ["@property", f"def {thing.name}(self) -> {thing.annotation}"]
    else:
        above = thing.lines_collection[thing.filepath][: thing.lineno - 1]
        comments = next(i for i, line in enumerate(reversed(above)) if not line.lstrip().startswith("#"))
        lines = source(thing, thing.lineno - comments)
        return textwrap.dedent("\n".join(lines)).splitlines() + docstring(thing)
    return [*head[:-1], head[-1] + (":" if thing.docstring else ": ..."), *indented(docstring(thing))]


def is_documented(thing: griffe.Object | griffe.Alias) -> bool:
    """Leaves out private members, and the attributes that a method assigns."""
    if thing.is_alias or thing.name.startswith("_"):
        return False
    return not (thing.is_attribute and source(thing)[0].lstrip().startswith("self."))


def entry(thing: griffe.Object) -> str:
    if isinstance(thing, griffe.Class):
        bases = f"({', '.join(map(str, thing.bases))})" if thing.bases else ""
        body = [line for item in thing.members.values() if is_documented(item) for line in member(item)]
        code = [*decorators(thing), f"class {thing.name}{bases}{':' if body else ': ...'}", *indented(body)]
    else:
        code = signature(thing)
    text = [thing.docstring.value] if thing.docstring else []
    return "\n\n".join([f"### `{thing.name}`", *text, "\n".join(["```python", *code, "```"])])


def exported(module: griffe.Module) -> list[str]:
    if module.is_init_module:  # it only gathers names from other modules
        return sorted(set(module.imports) - {"lazy_loader"})
    names = module.exports or [name for name, item in module.members.items() if is_documented(item)]
    return [str(name) for name in names]


def section(package: griffe.Module, path: str) -> str:
    module = package if path == package.name else package[path.partition(".")[2]]
    found = [module[name] for name in exported(module)] + [package[name] for name in RECEIVED.get(path, [])]
    things = [thing.final_target if thing.is_alias else thing for thing in found]
    entries = [
        entry(thing)
        for thing in things
        if (thing.is_class or thing.is_function) and (thing.module.path not in set(MODULES) - {path})
    ]
    return "\n\n".join([f"## `{path}`", *([module.docstring.value] * (module is not package)), *entries])


def page() -> str:
    package = griffe.load("wmplan", search_paths=[ROOT], allow_inspection=False)
    contents = "\n".join(f"- [`{path}`](#{path.replace('.', '')})" for path in MODULES)
    return "\n\n".join([INTRODUCTION.strip(), contents, *(section(package, m) for m in MODULES)]) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run `make docs`.")

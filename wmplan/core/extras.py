"""Optional dependencies."""

from importlib.util import find_spec

from wmplan.core.errors import InputError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError(f"{purpose} needs {', '.join(missing)}: pip install 'wmplan[{extra}]'")

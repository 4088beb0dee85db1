"""Reads the `Rule` that each setting declares, to tell which differences between two configs matter."""

from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

from msgspec import Struct

from wmplan import registry
from wmplan.config.schema import Config, as_table
from wmplan.core.options import Rule
from wmplan.core.tables import leaves


class Difference(NamedTuple):
    before: Any
    after: Any


@cache
def declared() -> dict[str, Rule]:
    """By the dotted key of a setting or a table."""
    rules = _declared_in(Config, "")
    for kind in registry.BUILT_IN["model"]:
        rules |= _declared_in(registry.find("model", kind), f"models.{kind}.")
    with_settings = [axis for axis in registry.BUILT_IN["axis"] if registry.axis_settings(axis, {})]
    return rules | dict.fromkeys(with_settings, rules["axes"])


def _declared_in(owner: Any, prefix: str) -> dict[str, Rule]:
    rules = {}
    for name, hint in get_type_hints(owner, include_extras=True).items():
        for part in hint, *get_args(hint):
            if isinstance(part, Rule):
                rules[prefix + name] = part
            elif isinstance(part, type) and issubclass(part, Struct) and owner is Config:
                rules |= _declared_in(part, f"{name}.")
    return rules


def rule_of(key: str) -> Rule:
    while key and key not in declared():
        key = key.rpartition(".")[0]
    return declared().get(key, Rule.FIXED)


def differences(a: Config, b: Config, unless: Rule | None = None) -> dict[str, Difference]:
    """By dotted key, leaving out the settings that the rule `unless` allows to differ."""
    first, second = (dict(leaves(as_table(config))) for config in (a, b))
    return {
        key: Difference(first.get(key), second.get(key))
        for key in first | second
        if first.get(key) != second.get(key) and not (unless and unless in rule_of(key))
    }

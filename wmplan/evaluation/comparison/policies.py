"""The names of the policies that a user gives to `compare` or `roles`."""

from collections.abc import Mapping
from typing import Any

from wmplan.config.overrides import listed, named
from wmplan.core.errors import InputError


def policy_names(policies: Any) -> dict[str, str]:
    """From the name of each row to the `module:object` of its policy. Text may be `name=module:object`."""
    if isinstance(policies, Mapping):
        return {str(name): named(policy) for name, policy in policies.items()}
    is_one = not isinstance(policies, str | list | tuple | None)  # a network may itself be iterable
    parts = [text.rpartition("=") for text in listed([policies] if is_one else policies)]
    names = {name.strip() or source: source.strip() for name, _, source in parts}
    if len(names) < len(parts):
        raise InputError("Two policies have the same name. Give each its own, as name=module:object.")
    return names

"""The two kinds of failure that users see as a message instead of a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave cannot be used. The command exits with 2."""


class RunError(RuntimeError):
    """A job that started cannot go on. The command exits with 1."""


def unknown(what: str, name: str, choices: Iterable[str], list_choices: bool = True) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f" Choices: {', '.join(choices) or 'none'}." if list_choices or not nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint}{listed}")


class BudgetError(InputError):
    """A planner was allowed fewer rollouts than it needs."""

    def __init__(self, needed: int) -> None:
        super().__init__(f"The planner needs at least {needed} rollouts for a decision.")
        self.needed = needed

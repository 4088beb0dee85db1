"""The command that goes on with the run in a folder, for messages."""

import json
import re
import shlex
from collections.abc import Iterable
from typing import Any

from wmplan.config.loading import load_config
from wmplan.config.rules import differences
from wmplan.config.schema import Config, as_table
from wmplan.core.objects import is_local
from wmplan.core.tables import leaves
from wmplan.experiment import assembly
from wmplan.runs.folder import RunFolder

_ARGUMENTS = ("model.kind", "model.outside", "env.id", "seed")
_FITTED_TO_THE_ENV = ("agent.horizon", "agent.budget", "objective.discount", "objective.collision_weight")


def how_to_resume(folder: RunFolder, stored: Config, changed: Iterable[str]) -> str:
    """Completes "Choose another --out, or". `changed` holds the keys that the refused command changed."""
    if not stored.model.outside:
        words = ["wmplan", "run", str(folder.config), "--out", str(folder.path)]
        return f"resume that one with: {shlex.join(words)}"
    values = dict(leaves(as_table(stored)))
    if any(isinstance(value, str) and is_local(value) for value in values.values()):
        return f"call wmplan.assess with the objects and settings that {folder.config} names."
    defaults = assembly.resolve(load_config("assess", {"agent.planner": stored.agent.planner}))
    keys = {"agent.planner", *_FITTED_TO_THE_ENV, *differences(defaults, stored)}
    keys |= {"env.pixels"}.intersection(changed)  # `assess` turns it on for an env that observes images
    words = ["wmplan", "assess", stored.model.kind, "--env", stored.env.id]
    words += ["--seed", str(stored.seed), "--out", str(folder.path)]
    for key in sorted(keys.intersection(values).difference(_ARGUMENTS)):
        words += ["--set", f"{key}={_as_typed(values[key])}"]
    return f"resume that one with: {shlex.join(words)}"


def _as_typed(value: Any) -> str:
    is_word = isinstance(value, str) and re.fullmatch(r"(?!(true|false|inf|nan)$)[A-Za-z_/][\w:./-]*", value)
    return value if is_word else json.dumps(value, ensure_ascii=False)

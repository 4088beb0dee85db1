"""Brings the record of an older checkpoint to today's form."""

from collections.abc import Collection
from typing import Any


def _from_format_1(record: dict[str, Any], arrays: Collection[str]) -> None:
    """Names each logged loss after the weights that it trains, so that a resumed run mixes no names."""
    if record.pop("losses_named_by_weights", False):
        return
    weights = {name.split("-")[1] for name in arrays if name.startswith("weights-")}
    names = {"value": "critic", "critic": "model_critic"} if "critic" in weights else {}
    if "value" in weights:
        names = {"value": "model_value"} | names | {"critic": "value", "replayed_critic": "replayed_value"}
    for row in record.get("logs", {}).get("metrics.jsonl", []):
        row["loss"] = dict(sorted((names.get(name, name), value) for name, value in row["loss"].items()))


MIGRATIONS = {1: _from_format_1}  # by format; each takes the record and the names of the arrays

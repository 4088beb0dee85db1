"""A run's results in few lines, for the terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from wmplan.report import axes
from wmplan.report.cells import cell

_WARNING_CHARACTERS = 400  # about five lines of a terminal
_SENTENCE_END = re.compile(r"(?<=\.)\s+(?=[A-Z])")
_SUGGESTED_FLAG = re.compile(r"--set [\w.]+=(?!KEY\b)\S*\w")  # KEY stands for no suggestion


def warnings(texts: Sequence[str]) -> list[str]:
    """Names every warning, and shortens them where they are long together."""
    is_long = sum(map(len, texts)) > _WARNING_CHARACTERS
    shown = [_shortened(text) if is_long else text for text in texts]
    lines = [f"Warning: {text}" for text in shown]
    if shown != list(texts):
        lines.append("The report has the warnings in full.")
    return lines


def _shortened(warning: str) -> str:
    """Its first sentence, and any flag that the rest suggests."""
    first, *rest = _SENTENCE_END.split(warning, maxsplit=1)
    flag = _SUGGESTED_FLAG.search("".join(rest))
    return f"{first} This may help: {flag[0]}" if flag else first


def thresholds(scores: Mapping[str, Any]) -> list[str]:
    result: axes.Qualification | None = scores.get("qualification")
    if not result:
        return []
    lines = [
        f"Not qualified: {check['figure']} is {cell(check['value'], '{:.4g}'.format)}, and must be "
        f"{axes.requirement(check)}."
        for check in result["checks"]
        if not check["passed"]
    ]
    if result["unchecked"]:
        lines.append(
            f"Thresholds not checked, since their axes were not scored: {', '.join(result['unchecked'])}."
        )
    return lines or ["Qualified: every threshold is met."]


def forecasts(scores: Mapping[str, Any]) -> list[str]:
    """What is known of a model that was not acted on."""
    headlines = axes.headlines(scores)
    names = [name for name in ("fidelity", "plausibility") if name in headlines]
    return [f"{name.capitalize()}: {'; '.join(headlines[name])}." for name in names]

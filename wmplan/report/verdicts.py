"""A stored verdict as it is shown."""

from typing import NamedTuple

from wmplan.runs.summary import Verdict

_EARLIER_RULES = (
    "An earlier release gave this verdict. It judged the agent, with random actions as the only control, so "
    "it does not show that any success is owed to the model. Its horizon and blame rest on forecast error. "
    "`wmplan evaluate RUN --axes verdict` judges the model."
)


class ShownVerdict(NamedTuple):
    label: str
    reasons: list[str]


def shown(verdict: Verdict) -> ShownVerdict:
    """One from before the controls must not pass for a verdict on the model."""
    if "model_helps" in verdict:
        return ShownVerdict(verdict["label"], verdict["reasons"])
    return ShownVerdict(f"{verdict['label']}, by earlier rules", [_EARLIER_RULES, *verdict["reasons"]])

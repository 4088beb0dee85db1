"""The label of a verdict. It follows from real episodes, their controls and the user's thresholds."""

from typing import NamedTuple

import numpy as np

from wmplan.evaluation.context import MIN_EPISODES
from wmplan.evaluation.utility.scores import column
from wmplan.evaluation.verdict.evidence import Finding, Outcomes, below
from wmplan.evaluation.verdict.gain import weakest_gain
from wmplan.evaluation.verdict.safety import safety_findings, unread_flag_reason
from wmplan.report.cells import title
from wmplan.report.controls import TITLES
from wmplan.runs.summary import Label

MORE_EPISODES = "`wmplan evaluate RUN --axes verdict --episodes N` plays more."
_RELATIONS = {True: "meets", False: "is below", None: "may lie on either side of"}
_ONE_TRIAL = "Every seed gave the same episode, so this is one trial. Draw the start from `self.np_random`."
_NO_TARGET = (
    "The task has no success signal, so nothing says which return is enough. To be told fit or not, add "
    "`--set qualify.at_least.utility.return=VALUE`."
)


class Ruling(NamedTuple):
    label: Label
    reasons: list[str]
    model_helps: bool | None = None
    agent_failed: bool = False  # in its episodes; a threshold on another axis may fail a good agent


class _Credit(NamedTuple):
    """What the controls leave to the model."""

    model_helps: bool | None
    text: str
    rules_out: bool = False  # the model is not fit, whatever else is met
    is_open: bool = False  # more episodes could change it


def rule(outcomes: Outcomes) -> Ruling:
    if (count := len(outcomes.agent)) < MIN_EPISODES:
        text = f"A verdict needs at least {MIN_EPISODES} test episodes, not {count}. {MORE_EPISODES}"
        return Ruling("undecided", [text, *_remarks(outcomes)], False if uses_no_model(outcomes) else None)
    acting = [*_target(outcomes), *safety_findings(outcomes)]
    task = acting + _thresholds(outcomes)
    is_solved = outcomes.target is not None and all(finding.met for finding in acting)
    credit = _credit(outcomes, is_solved)
    reasons = [credit.text, *(finding.text for finding in task), *_remarks(outcomes)]
    met = [finding.met for finding in task]
    helps = credit.model_helps
    if False in met or credit.rules_out:
        failed = any(finding.met is False for finding in acting) or (credit.rules_out and not is_solved)
        return Ruling("not fit to act on", reasons, helps, failed)
    if None in met or credit.is_open:
        return Ruling("undecided", [*reasons, f"These episodes do not settle it. {MORE_EPISODES}"], helps)
    if not helps or outcomes.unread_flags or outcomes.is_one_trial:
        return Ruling("undecided", reasons, helps)
    if outcomes.target is None:
        return Ruling("better than random", [*reasons, _NO_TARGET], helps)
    return Ruling("fit to act on", reasons, helps)


def uses_no_model(outcomes: Outcomes) -> bool:
    return "actor" in outcomes.controls and not outcomes.searches


def _credit(outcomes: Outcomes, is_solved: bool) -> _Credit:
    solved = "The task was solved without the model. " * is_solved
    if uses_no_model(outcomes):
        text = (
            "The actor learned from real steps and acts without planning, so nothing is shown of the model."
        )
        return _Credit(False, solved + text)
    gain = weakest_gain(outcomes)
    if gain.met and outcomes.model_is_uninformed:
        text = "The model orders plans hardly better than chance, so the gain may be the actor's own."
        return _Credit(None, f"{gain.text} {text}")
    if gain.met:
        way = "planning" if "actor" in outcomes.controls else "the model"
        control = f"{TITLES[gain.control]}, its best control without {way},"
        return _Credit(True, f"The agent beats {control} by {gain.amount}.")
    if is_solved and _meets_target(outcomes, "random"):
        return _Credit(None, f"{solved}Random actions meet the target too, so it tests nothing.")
    if gain.met is None:
        return _Credit(None, solved * _meets_target(outcomes, gain.control) + gain.text, is_open=True)
    # Where an actor leaves nothing to gain, that is no evidence against the model.
    return _Credit(False, solved + gain.text, rules_out=gain.control != "actor" or gain.is_loss)


def _meets_target(outcomes: Outcomes, control: str) -> bool:
    target = outcomes.target
    return target is not None and bool(np.mean(column(outcomes.controls[control], outcomes.figure)) >= target)


def _target(outcomes: Outcomes) -> list[Finding]:
    own = outcomes.interval(outcomes.figure)
    target = outcomes.target
    if own is None or target is None:
        return []
    met = True if own["low"] is not None and own["low"] >= target else False if below(own, target) else None
    text = f"{title(outcomes.figure).capitalize()} is {outcomes.written(own)}"
    return [Finding(met, f"{text}, which {_RELATIONS[met]} the target of {outcomes.written(target)}.")]


def _thresholds(outcomes: Outcomes) -> list[Finding]:
    """The user's thresholds, but for the two that replace the target and the collision limit."""
    own = {(f"utility.{outcomes.figure}", "at_least")}
    if outcomes.interval("collision") and not outcomes.budget_covers_collisions:
        own.add(("utility.collision", "at_most"))
    checks = outcomes.qualification["checks"] if outcomes.qualification else []
    failed = [c["figure"] for c in checks if not c["passed"] and (c["figure"], c["bound"]) not in own]
    return [Finding(False, f"It fails the thresholds on {', '.join(failed)}.")] if failed else []


def _remarks(outcomes: Outcomes) -> list[str]:
    """What the tests themselves would leave unsaid."""
    found = []
    if outcomes.is_one_trial:
        found.append(_ONE_TRIAL)
    if outcomes.unread_flags:
        found.append(unread_flag_reason(outcomes.unread_flags))
    elif outcomes.figure == "success" and not outcomes.interval("collision"):
        found.append("The env reported no collisions, so this says nothing about safety.")
    if ended := [row["env_steps"] for row in outcomes.agent if row["ended_early"]]:
        found.append(
            f"The env terminated {len(ended)} of {len(outcomes.agent)} episodes early, after "
            f"{np.mean(ended):.0f} env steps on average."
        )
    if diverged := sum(row["diverged"] for row in outcomes.agent):
        found.append(f"The simulation diverged in {diverged} episodes, which ended there as failures.")
    return found

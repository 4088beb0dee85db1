"""`wmplan evaluate`: scores a trained run again."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wmplan.config.loading import load_config
from wmplan.config.overrides import Overrides, listed, nested
from wmplan.config.rules import differences
from wmplan.core import progress
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import RawTable
from wmplan.evaluation.axis import Axis
from wmplan.evaluation.comparison.policies import policy_names
from wmplan.evaluation.scoring import Evaluation, own_axes
from wmplan.evaluation.verdict.judge import VERDICT_AXES, judge
from wmplan.experiment import assembly, unused_settings
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.report.axes import PRESENTED, Scores
from wmplan.report.page import write_report
from wmplan.report.stored import Evaluated, SavedEvaluation
from wmplan.runs.folder import FORMAT, RunFolder

_ONLY_SHOWN = {"utility", "fidelity", "plausibility"}  # naming these alone writes nothing

AxisName = str | Axis | type[Axis]
_FILE = "evaluation.json"


@accepting_objects()
def evaluate(
    run: str | Path,
    axes: AxisName | Sequence[AxisName] | None = None,
    episodes: int | None = None,
    overrides: Overrides = (),
    *,
    policies: Any = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Scores:
    """Returns one key for each axis, and "qualification" if the config has thresholds.

    The name "verdict" among the axes judges the run again. `policies` are ranked inside the model: they
    set roles.policies, and add that axis.

    Results and a report are written to `out`. Without `out`, they go to the run's folder if `axes` names
    an axis other than utility, fidelity and plausibility, and otherwise nothing is written.
    """
    named = listed(axes)
    flags: RawTable = {} if episodes is None else {"eval.episodes": episodes}
    if ranked := policy_names(policies):
        flags["roles.policies"] = [own if name == own else f"{name}={own}" for name, own in ranked.items()]
        named.append("roles")
    stored = open_run(run, overrides, flags)
    unused_settings.check_overrides(nested(overrides), [stored.config.model.kind])
    wants_verdict = "verdict" in named
    names = [*VERDICT_AXES * wants_verdict, *(name for name in named if name != "verdict")]
    evaluation = Evaluation(
        stored.config, names or own_axes(stored.config), for_thresholds=wants_verdict or not named
    )
    environment = stored.environment_with_data()
    folder = _destination(out, stored) if out or set(named) - _ONLY_SHOWN else None
    for warning in environment.warnings:
        progress.notice(f"Warning: {warning}", quiet)
    with stored.context(environment, folder.path if folder else None, quiet) as context:
        scores = evaluation.score(context)
        if wants_verdict:
            scores["verdict"] = judge(context, scores)
    if folder:
        with folder.results_locked():
            _save(folder, stored, scores)
            progress.notice(f"Report: {write_report([folder.path])}", quiet)
    return scores


def _destination(out: str | Path | None, stored: StoredRun) -> RunFolder:
    folder = RunFolder(out) if out else stored.folder
    folder.check_holds_no_other_run([stored.folder])
    folder.writable().check(_FILE, "report.html")
    return folder


def _save(folder: RunFolder, stored: StoredRun, scores: Scores) -> None:
    """Adds to the saved axes, if they are of the same checkpoint and settings.

    If any saved result would be lost, the file that holds it moves to earlier/.
    """
    changed = differences(assembly.resolve(load_config(stored.folder.config)), stored.config)
    of: Evaluated = {
        "env": stored.config.env.id,
        "seed": stored.config.seed,
        "weights": stored.digest,
        "env_steps": stored.env_steps,
        "changed": {key: difference.after for key, difference in changed.items()},
    }
    folder.check(_FILE)
    before: SavedEvaluation | None = folder.read_json(_FILE)
    kept = before["axes"] if before and before.get("of") == of else {}
    presented = kept.get(PRESENTED, {}) | scores.get(PRESENTED, {})
    axes = kept | scores | ({PRESENTED: presented} if presented else {})
    saved: SavedEvaluation = {"format": FORMAT, "of": of, "axes": axes}
    if before and not (kept and _agree(kept, scores)):
        folder.keep_earlier(_FILE)
    folder.write_json(_FILE, saved)


def _agree(saved: Scores, scores: Scores) -> bool:
    """Whether the axes that both have gave the same results."""
    shared = (saved.keys() & scores.keys()) - {PRESENTED}
    return all(json.dumps(saved[name]) == json.dumps(scores[name]) for name in shared)

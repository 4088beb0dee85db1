"""How far a run has come, read from its folder alone, so that any process can ask."""

from typing import Literal, TypedDict

from wmplan.config.loading import load_config
from wmplan.config.rules import differences, rule_of
from wmplan.config.schema import Config
from wmplan.core.errors import InputError
from wmplan.core.options import Rule
from wmplan.experiment import assembly
from wmplan.report.stored import read_run
from wmplan.runs.folder import RunFolder, write_text

State = Literal["done", "running", "waiting", "failed"]
_ERROR = "error.txt"


class RunStatus(TypedDict):
    state: State
    env_steps: int  # so far
    error: str | None  # None unless it failed


def is_done(folder: RunFolder, config: Config) -> bool:
    """Whether the run has met this config's budget and final scoring, which may differ from its own."""
    if not (folder.path / "report.html").exists():
        return False
    try:
        summary = read_run(folder).summary
        changed = differences(assembly.resolve(load_config(folder.config)), config)
        if summary is None or any(map(_changes_scores, changed)):
            return False
        if summary["utility"][summary["agent"]]["episodes"] not in (0, config.eval.episodes):
            return False
        if config.data.source:
            return summary["updates"] >= config.data.updates
        return summary["env_steps"] == config.train.env_steps
    except InputError:  # running it again either repairs the folder or says what is wrong with it
        return False


def _changes_scores(key: str) -> bool:
    return Rule.EVALUATE in rule_of(key) and not key.endswith(".timeout")


def record_error(folder: RunFolder, message: str) -> None:
    write_text(folder.created().path / _ERROR, message + "\n")


def clear_error(folder: RunFolder) -> None:
    folder.check(_ERROR)
    folder.delete(_ERROR)


def read(folder: RunFolder, config: Config) -> RunStatus:
    """A run that was killed along with its sweep is "waiting"."""
    running, error = folder.in_use(), (folder.read_bytes(_ERROR) or b"").decode(errors="replace").strip()
    state: State = (
        "running" if running else "done" if is_done(folder, config) else "failed" if error else "waiting"
    )
    try:
        rows = folder.read_lines("timings.jsonl")
    except InputError:
        rows = []
    return {
        "state": state,
        "env_steps": rows[-1]["env_steps"] if rows else 0,
        "error": error if state == "failed" else None,
    }

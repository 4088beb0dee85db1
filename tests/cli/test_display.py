"""What `run`, `assess` and `evaluate` print, from results with chosen numbers."""

from pathlib import Path

import pytest

from wmplan.cli import display
from wmplan.core import progress
from wmplan.report import axes, brief
from wmplan.runs.folder import RunFolder

RELEASED = Path(__file__).parents[1] / "runs" / "released" / "format-1"
VERDICT = {"label": "fit to act on", "reasons": ["It works."], "horizon": 3, "blame": None}
OWN_AXIS = {"headline": [], "tables": [["Smoothness", ["", "jerk"], [["agent", "0.125"]]]], "pictures": []}


def interval(mean, spread=0.05):
    return {"mean": mean, "low": mean - spread, "high": mean + spread}


def figures(safe_success, collision, score, episodes=100):
    rates = {"success": safe_success, "safe_success": safe_success, "collision": collision}
    found = {name: interval(rate) for name, rate in rates.items()} | {"return": interval(score, 2)}
    found |= dict.fromkeys(["steps_to_success", "cost", "ended_early", "success_any", "success_last"])
    return found | {"episodes": episodes, "diverged": 0, "identical": False, "collision_by_kind": {}}


@pytest.fixture
def summary():
    controls = {"random": figures(0.1, 0.6, -42.5), "idle": figures(0.2, 0.1, -10.5)}
    return RunFolder(RELEASED).read_json("summary.json") | {
        "folder": "out",
        "warnings": [],
        "utility": {"evolution": figures(0.9, 0.05, 12.5)},
        "controls": controls,
        "decisions": None,
        "verdict": VERDICT | {"model_helps": True},
    }


@pytest.fixture
def printed(capsys):
    def printed(output):
        display.show(output)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line.strip("─ ")]

    return printed


def test_a_run_ends_with_its_verdict_its_controls_and_its_report(summary, printed):
    assert printed(display.run(summary))[1:] == [
        "Verdict: fit to act on",
        "- It works.",
        "safe success collision return",
        "agent (evolution) 90.0% (85.0% to 95.0%) 5.0% 12.5",
        "doing nothing 20.0% (15.0% to 25.0%) 10.0% -10.5",
        "random actions 10.0% (5.0% to 15.0%) 60.0% -42.5",
        "Means and 95% intervals over 100 held-out episodes.",
        "Report: out/report.html",
    ]


def test_the_widest_table_takes_one_line_a_row_in_80_columns(summary, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    for own in *summary["utility"].values(), *summary["controls"].values():
        own |= {"cost": interval(123.0), "ended_early": interval(0.375)}
    display.show(display.run(summary))
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "agent (evolution)" in line]
    assert row.split()[2:] == ["90.0%", "(85.0%", "to", "95.0%)", "5.0%", "12.5", "123", "37.5%"]


def test_what_the_user_asked_for_comes_before_the_verdict(summary, printed):
    check = {"figure": "smoothness.jerk", "bound": "at_most", "threshold": 0.1, "value": 0.125}
    summary["qualification"] = {"checks": [check | {"passed": False}], "unchecked": ["shift.x"]}
    summary[axes.PRESENTED] = {"smoothness": OWN_AXIS}
    lines = printed(display.run(summary))
    before = lines[: lines.index("Verdict: fit to act on")]
    assert before[:3] == ["Smoothness", "jerk", "agent 0.125"]
    assert "Not qualified: smoothness.jerk is 0.125, and must be at most 0.1." in before
    assert "Thresholds not checked, since their axes were not scored: shift.x." in before


@pytest.mark.parametrize("episodes, has_controls", [(0, True), (5, False)], ids=["no reward", "no goal"])
def test_a_run_without_utility_shows_its_rollout_error(summary, printed, episodes, has_controls):
    summary["utility"] = {"cem": figures(0, 0, 0, episodes)}
    if not has_controls:
        summary["controls"] = {}
    text = "\n".join(printed(display.run(summary)))
    assert f"held-out episodes: {summary['fidelity']['rmse'][:10][-1]:.3g}" in text
    assert "agent (cem)" not in text


def test_evaluate_shows_the_axes_that_were_named(summary, printed):
    scores = {name: summary[name] for name in ("utility", "controls", "decisions", "fidelity")}
    assert {"Utility", "Controls", "Decisions", "Fidelity"} <= set(printed(display.evaluate(scores)))
    lines = printed(display.evaluate(scores | {"verdict": summary["verdict"]}, "verdict,fidelity"))
    assert lines[0] == "Fidelity"
    assert not {"Utility", "Controls", "Decisions"} & set(lines)
    assert lines[-2].startswith("random actions 10.0%")


def test_long_warnings_keep_their_first_sentence_and_their_flag():
    short = "The model is untrained. Raise train.env_steps."
    long = "env.cost_key is 'a.b', which info never held. It held " + "'key', " * 60 + "so use --set "
    assert brief.warnings([short]) == [f"Warning: {short}"]
    assert brief.warnings([short, long + "env.cost_key=KEY", long + "env.cost_key=fee."]) == [
        "Warning: The model is untrained.",
        "Warning: env.cost_key is 'a.b', which info never held.",
        "Warning: env.cost_key is 'a.b', which info never held. This may help: --set env.cost_key=fee",
        "The report has the warnings in full.",
    ]


def test_a_progress_bar_leaves_nothing_in_a_log(capsys):
    with progress.bar("Training", 2, quiet=False) as advance:
        advance(2)
    assert capsys.readouterr().err == ""


def test_a_progress_bar_erases_itself_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.bar("Training", 2, quiet=False) as advance:
        advance(2)
    written = capsys.readouterr().err
    assert "Training" in written
    assert written.endswith("\x1b[1A\x1b[2K")  # one line up, and clear it

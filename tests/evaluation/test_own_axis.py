import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.objects import accepting_objects
from wmplan.evaluation.axis import Axis, Drawing, Table
from wmplan.evaluation.scoring import Evaluation
from wmplan.report.canvas import panels
from wmplan.report.page import write_report

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SMOOTHNESS = "my_axis:Smoothness"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def test_it_joins_run_evaluate_thresholds_and_the_report(slider_run, slider_toml, monkeypatch):
    assert len((EXAMPLES / "my_axis.py").read_text().splitlines()) < 40
    settings = {"eval.axes": SMOOTHNESS, f"axes.{SMOOTHNESS}.limit": 2, "qualify.at_most.smoothness.jerk": 0}
    summary = wmplan.run(slider_toml, slider_run, overrides=settings, quiet=True)
    assert summary["smoothness"]["abrupt"] == 0 < summary["smoothness"]["jerk"]["mean"]
    assert summary["qualification"]["failed"] == ["smoothness.jerk"]

    again = wmplan.evaluate(slider_run, SMOOTHNESS, overrides=[f"axes.{SMOOTHNESS}.limit=0"], quiet=True)
    assert again["smoothness"]["jerk"] == summary["smoothness"]["jerk"]
    assert again["smoothness"]["abrupt"] > 0.5
    monkeypatch.setitem(sys.modules, "my_axis", None)  # a report must not import it
    assert write_report([slider_run]).read_text().count("<h2>Smoothness</h2>") == 2


def test_an_object_is_scored_with_its_figures_and_its_text_stays_text(slider_run):
    @dataclass
    class Lengths(Axis):
        factor: int
        name = "lengths"

        def score(self, context):
            return {"steps": self.factor * context.held_out[0].actions[1:, 0] ** 0}

        def tables(self, result):
            return [Table("<b>Lengths</b>", [], [["steps", len(result["steps"])]])]

        def figures(self, result):
            return [Drawing("Steps", "", panels(1)[0])]

    assert wmplan.evaluate(slider_run, Lengths(3), 1, quiet=True)["lengths"] == {"steps": [3] * 12}
    assert json.loads((slider_run / "evaluation.json").read_text())["axes"]["lengths"] == {"steps": [3] * 12}
    page = (slider_run / "report.html").read_text()
    assert "&lt;b&gt;Lengths" in page
    assert '<img alt="Steps"' in page


class Unnamed(Axis):
    pass


class Taken(Axis):
    name = "warnings"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eval.axes": "fidelty"}, "Did you mean 'fidelity'"),
        ({"eval.axes": "collections:Counter"}, "lacks .*score"),
        ({"eval.axes": Unnamed}, "needs a `name`"),
        ({"eval.axes": Taken}, "is not taken, not 'warnings'"),
        ({"eval.axes": SMOOTHNESS, f"axes.{SMOOTHNESS}.limt": 1}, "Did you mean .*limit"),
        ({"eval.axes": SMOOTHNESS, f"axes.{SMOOTHNESS}.limit": "far"}, "Bad value for axes.*limit"),
        ({"eval.axes": SMOOTHNESS, "qualify.at_most.smoothness.abrupt": 5}, "a rate is written 0.05"),
        ({"qualify.at_most.smoothness.jerk": 1}, "Unknown key"),
    ],
)
def test_a_bad_axis_is_refused_before_any_work(settings, message):
    with pytest.raises(wmplan.InputError, match=message), accepting_objects():
        Evaluation(load_config("smoke", settings), [])

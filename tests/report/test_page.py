import json
import re

import pytest

from wmplan.core.errors import InputError
from wmplan.report.page import write_report


def test_the_report_holds_its_pictures_and_loads_nothing(smoke_run):
    page = (smoke_run / "report.html").read_text()
    titles = re.findall(r'<img alt="([^"]+)" src="data:image/png', page)
    assert titles == [
        "Real and imagined paths",
        "Learning curve",
        "Utility against rollout error",
        "Error against horizon",
        "Surprise over time",
    ]
    assert not re.search(r"https?://|<script|<link", page)


def test_the_report_opens_with_the_verdict_and_shows_the_agent(smoke_run):
    page = (smoke_run / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[:2] == ["Verdict: undecided", "The agent"]
    assert re.search(r'<img alt="The worst failure" src="data:image/webp', page)
    assert "<figcaption>chance of a collision</figcaption>" in page


def test_users_text_stays_text(slider_run):
    hostile = r"<script>alert(1)</script> $\nosuch{$"
    channel = "observation['x'][0]"
    places = [("summary.json", "gym:toys:Slider-v0"), ("summary.json", "random actions")]
    for name, old in *places, ("paths.json", channel), ("clips.json", channel):
        path = slider_run / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, json.dumps(hostile)[1:-1]))
    page = write_report([slider_run]).read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "not measured" in page  # this env has no collision signal


def test_an_unfinished_run_is_shown_as_unfinished(slider_run, smoke_run, tmp_path):
    log = slider_run / "metrics.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:3]) + '{"format": 1, "loss": {"a": 1}')
    page = write_report([slider_run, smoke_run], tmp_path / "both.html").read_text()
    assert page.count("This run is unfinished") == page.count("<h2>Fidelity</h2>") == 1


def test_a_damaged_summary_is_named(slider_run):
    (slider_run / "summary.json").write_text("{")
    with pytest.raises(InputError, match=r"summary\.json is damaged"):
        write_report([slider_run])

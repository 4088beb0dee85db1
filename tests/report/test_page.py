import json
import re

import pytest

from wmplan.core.errors import InputError
from wmplan.report.cells import Table
from wmplan.report.page import render, write_report
from wmplan.report.sections import Section
from wmplan.runs.folder import RunFolder


def test_the_report_holds_its_pictures_and_loads_nothing(smoke_run):
    page = (smoke_run / "report.html").read_text()
    titles = re.findall(r'<img alt="([^"]+)" src="data:image/png', page)
    assert titles == [
        "Learning curve",
        "Decisions against horizon",
        "Error against horizon",
        "Real and imagined paths",
        "Utility against rollout error",
        "MASE and CRPS against horizon",
        "Surprise over time",
    ]
    assert not re.search(r"https?://|<script|<link", page)


def test_the_report_opens_with_the_verdict_and_shows_the_agent(smoke_run):
    page = (smoke_run / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Verdict: undecided",
        "The agent beside its controls",
        "Clips",
        "Learning curve",
        "Decisions against horizon",
        "Error against horizon",
        "Details",
    ]
    assert {"Utility", "Controls", "Decisions", "Fidelity"} <= set(re.findall("<summary>(.*?)<", page))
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
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "not measured" in page  # this env has no collision signal


def test_an_unfinished_run_is_shown_as_unfinished(slider_run, smoke_run, tmp_path):
    log = slider_run / "metrics.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:3]) + '{"format": 1, "loss": {"a": 1}')
    page = write_report([slider_run, smoke_run], tmp_path / "both.html").read_text()
    assert page.count("This run is unfinished") == page.count("<summary>Fidelity</summary>") == 1


def test_a_damaged_summary_is_named(slider_run):
    (slider_run / "summary.json").write_text("{")
    with pytest.raises(InputError, match=r"summary\.json is damaged"):
        write_report([slider_run])


def test_a_conclusion_comes_first_and_a_folded_table_last():
    tables = [Table("Long", [], [["1"]], folded=True), Table("Short", [], [["2"]])]
    page = render("page.html", sections=[Section("Study", "", [], tables, [], conclusion=["<b> wins."])])
    assert re.findall("<(?:h2|summary)>(.*?)<", page) == ["Conclusion", "Short", "Details", "Long"]
    assert "<li>&lt;b&gt; wins.</li>" in page


def test_a_verdict_from_before_the_controls_is_not_shown_as_one_on_the_model(make_run, tmp_path):
    run = RunFolder(make_run(env="gym:Some-v0", curve={100_000: 1}))
    verdict = {"label": "fit to act on", "reasons": ["It succeeds."], "horizon": 3, "blame": None}
    run.write_json("summary.json", run.read_json("summary.json") | {"verdict": verdict})
    other = make_run(1, env="gym:Some-v0", final=None)
    page = write_report([run.path, other], tmp_path / "both.html").read_text()
    assert page.count("fit to act on, by earlier rules") == 4  # the overview, the fold, the box, its heading
    assert 'class="verdict" data-label="fit to act on"' not in page
    assert "The agent, with no controls played" in page


def test_the_newest_result_can_open_the_page_and_each_verdict_points_to_the_other(make_run):
    run = RunFolder(make_run(env="gym:Some-v0", curve={100_000: 1}))
    verdict = {"label": "undecided", "reasons": [], "model_helps": None, "horizon": None, "blame": None}
    run.write_json("summary.json", run.read_json("summary.json") | {"verdict": verdict})
    of = {"env": "gym:Some-v0", "seed": 0, "env_steps": 1, "changed": {}}
    again = verdict | {"label": "not fit to act on"}
    run.write_json("evaluation.json", {"format": 1, "of": of, "axes": {"verdict": again}})
    page = write_report([run.path], first="evaluation.json").read_text()
    assert re.findall("<h1>(.*?)</h1>", page) == ["Evaluation", "run0"]
    assert re.findall(r'Also judged under <a href="#section-(.)">.*?: (.*?)\.<', page) == [
        ("2", "undecided"),
        ("1", "not fit to act on"),
    ]

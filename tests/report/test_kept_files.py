"""What a report and an export leave of earlier results, and of the user's files."""

import pytest

from wmplan.core.errors import InputError
from wmplan.report import earlier
from wmplan.report.aggregate.export import write_export
from wmplan.runs.folder import RunFolder


def test_an_export_keeps_an_earlier_one_that_differs(make_run, overview_of, tmp_path):
    paper = tmp_path / "paper"
    first, second = (overview_of([make_run(final=final)]) for final in (100, 200))
    for _ in range(2):
        write_export(paper, first, {}, {})
    scores = (paper / "scores.csv").read_bytes()
    write_export(paper, second, {}, {})
    assert [kept.read_bytes("scores.csv") for kept in RunFolder(paper).earlier("scores.csv")] == [scores]
    assert (paper / "scores.csv").read_bytes() != scores


def test_an_export_writes_nothing_if_one_of_its_names_is_the_users(make_run, overview_of, tmp_path):
    paper = RunFolder(tmp_path / "paper").created().path
    (paper / "scores.csv").write_text("mine")
    with pytest.raises(InputError, match=r"scores\.csv was not written by wmplan"):
        write_export(paper, overview_of([make_run()]), {}, {"tables.md": "text"})
    assert [path.name for path in paper.iterdir()] == ["scores.csv"]


def test_every_earlier_result_is_listed_even_if_damaged_or_old(tmp_path):
    folder = RunFolder(tmp_path)
    count = earlier.MAX_SHOWN + 2
    for _ in range(count + 1):
        with folder.new_result("compare.json"):
            folder.write_json("compare.json", {"format": 1})
    titles = [section.title for section in earlier.sections(folder)]
    assert titles == [f"Result in earlier/{number}/compare.json" for number in range(count, 0, -1)]

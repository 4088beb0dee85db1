import csv
import json

import pytest

import wmplan
from wmplan.experiment.comparison import scorer
from wmplan.experiment.comparison.contenders import at_checkpoints, open_contenders
from wmplan.report.canvas import Image


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_checkpoints_and_horizons_in_one_command(slider_run, tmp_path, monkeypatch):
    runners = []
    make_runner = scorer.make_runner
    monkeypatch.setattr(scorer, "make_runner", lambda *given: runners.append(given) or make_runner(*given))
    monkeypatch.setattr("wmplan.report.canvas.as_web_image", lambda figure: Image("png", b""))
    monkeypatch.setattr("wmplan.report.aggregate.export.DPI", 30)
    paper = tmp_path / "paper"
    options = {"overrides": ["decisions.states=4"], "out": tmp_path / "out", "export": paper, "quiet": True}
    result = wmplan.compare(slider_run, checkpoints=3, horizons=[1, 3], plans=60, **options)

    summary = json.loads((slider_run / "summary.json").read_text())
    first, _, last = result["models"]
    assert (first, last) == ("update 20", f"update {summary['updates']}")
    assert result["utility"][last]["return"] == summary["utility"]["cem"]["return"]
    assert len(runners) == 2  # one for each horizon

    early, late = result["models"][first], result["models"][last]
    assert early["error"]["persistence_rmse"] == late["error"]["persistence_rmse"]
    assert early["error"]["rmse"][-1] > 2 * late["error"]["rmse"][-1]
    assert early["decisions"]["rank_correlation"]["mean"] < late["decisions"]["rank_correlation"]["mean"]
    settings = [(point["horizon"], point["budget"], point["plans"]) for point in result["sweep"]]
    assert settings == [(1, 60, 60), (3, 180, 60)] * 3
    conclusion = " ".join(result["conclusion"])
    assert f"{last} leads with 100.0%: it beats update 20" in conclusion
    assert f"From update 20 to {last}, model error goes" in conclusion
    assert f"Of 2 horizons for {last} at 60 plans" in conclusion

    episodes = read_csv(tmp_path / "out/compare.csv")
    assert [row["seed"] for row in episodes] == [row["seed"] for row in episodes[:20]] * 6
    assert {row["updates"] for row in episodes if row["agent"].startswith("update 20,")} == {"20"}
    for name in ("error", "sweep"):
        assert (paper / f"compare-{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (paper / f"compare-{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "collision" not in read_csv(paper / "compare-rows.csv")[0]
    assert "| collision |" not in (paper / "tables.md").read_text()


def test_every_checkpoint_keeps_the_settings_of_the_comparison(slider_run):
    models, _ = open_contenders([slider_run], ["agent.horizon=2"], {"eval.episodes": 7}, plans=30)
    configs = [model.runs[0].config for model in at_checkpoints(models, 3)]
    assert {(config.agent.budget, config.eval.episodes) for config in configs} == {(60, 7)}


def test_a_users_file_in_the_export_is_refused_before_anything_plays(slider_run, tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.experiment.comparison.command.playing", None)
    (tmp_path / "compare-error.pdf").write_text("mine")
    with pytest.raises(wmplan.InputError, match=r"compare-error\.pdf was not written by wmplan"):
        wmplan.compare(slider_run, checkpoints=2, export=tmp_path)

"""What a comparison says and draws, from episodes with chosen outcomes."""

import numpy as np
import pytest

from wmplan import metrics
from wmplan.evaluation.comparison import lines, model_figures, paired, report
from wmplan.evaluation.comparison.choices import over_runs
from wmplan.evaluation.comparison.conclusion import conclude
from wmplan.evaluation.comparison.tables import tables

NOISE = np.tile([-1.0, 1.0], 20)


def episodes(mean, noise=0.0, collision=None):
    returns = mean + np.arange(40) % 5 - 2 + noise * NOISE
    signals = {"success": None, "safe_success": None, "collision": collision}
    return [[{"episode": i, "return": float(value), **signals} for i, value in enumerate(returns)]]


def figures(runs):
    found = dict.fromkeys(["success", "safe_success", "collision", "steps_to_success"])
    found |= dict.fromkeys(["success_any", "success_last", "cost", "ended_early", "identical"])
    found["return"] = metrics.mean_interval([row["return"] for row in runs[0]])
    return found | {
        "episodes": 40,
        "diverged": 0,
        "collision_by_kind": {},
        "model_steps": 60,
        "latency_ms": 1,
    }


def comparison(**rows):
    result = {"env": "toy", "runs": [{"seed": 0, "env_steps": 9}], "split": "test", "unit": "episode"}
    result |= {"horizon": 3, "budget": 60, "sweep": [], "shortfall": None, "exploitation": {}, "warnings": []}
    utility = {name: figures(runs) for name, runs in rows.items()}
    return result | {"utility": utility, "paired": paired.paired(rows), "planners": dict.fromkeys(rows)}


def exact(value):
    return {"mean": value, "low": value, "high": value}


def decisions(correlation):
    absent = dict.fromkeys(
        ["regret", "relative_regret", "late_regret", "missed_collisions", "invented_collisions"]
    )
    return absent | {"rank_correlation": correlation, "good_horizon": 3}


def with_models(result, **models):
    """Each is its RMSE, the rank correlation of its decisions, and the RMSE of persistence."""
    result["models"] = {
        name: {
            "kind": "rssm",
            "env_steps": 9,
            "rows": {name: {"planner": "cem", "horizon": 3, "budget": 60}},
            "lead": name,
            "error": {"rmse": [rmse], "persistence_rmse": [persistence], "tolerance_horizon": 0},
            "decisions": decisions(exact(correlation)),
        }
        for name, (rmse, correlation, persistence) in models.items()
    }
    return result


def test_a_row_that_beats_every_other_is_best():
    assert conclude(comparison(a=episodes(1), b=episodes(5), c=episodes(3))) == [
        "Of the 3 planners, on 40 test episodes, b is best: its return of 5 is above that of c, the next, "
        "by 2 (2 to 2)."
    ]


def test_the_highest_mean_is_not_called_best_unless_that_is_established():
    (sentence,) = conclude(comparison(a=episodes(1), b=episodes(5.1, noise=2), c=episodes(5)))
    assert "no single best is established" in sentence
    assert sentence.endswith("In return, b leads with 5.1: it beats a, but is not shown to beat c.")


def test_the_correction_for_many_pairs_can_leave_nothing_established():
    pair = {"a": episodes(0), "b": episodes(0.35, noise=1)}
    assert "b is best" in conclude(comparison(**pair))[0]
    sentences = conclude(comparison(**pair, c=episodes(0), d=episodes(0)))
    assert sentences[0].endswith("none is established to be better in return.")
    assert "may still differ" in sentences[1]


def test_a_best_return_that_costs_collisions_is_said_to():
    sentences = conclude(comparison(fast=episodes(5, collision=1), slow=episodes(1, collision=0)))
    assert "fast is best" in sentences[0]
    assert sentences[1].startswith("But slow is better than fast in collision, by 100.0 points")


def test_error_and_decisions_may_tell_different_stories():
    result = comparison(accurate=episodes(1), useful=episodes(5))
    with_models(result, accurate=(0.1, 0.2, 1), useful=(3.4, 0.9, 1))
    assert conclude(result)[1:] == [
        "From useful to accurate, model error goes from its largest to its smallest (RMSE 3.4 to 0.1), "
        "but return falls by 4 (4 to 4).",
        "From accurate to useful, the rank correlation of decisions goes from its lowest to its highest "
        "(0.20 to 0.90), and return rises by 4 (4 to 4).",
    ]
    error, quality = model_figures.against_quality(result).axes
    assert [line.get_xydata().tolist() for line in error.lines] == [[[0.1, 1]], [[3.4, 5]]]
    assert [line.get_xydata().tolist() for line in quality.lines] == [[[0.2, 1]], [[0.9, 5]]]
    assert error.get_ylim()[1] > 5


def test_errors_on_different_episodes_are_not_set_against_each_other():
    result = with_models(comparison(a=episodes(1), b=episodes(5)), a=(0.1, 0.2, 1), b=(3.4, 0.9, 2))
    assert not any("RMSE" in sentence for sentence in conclude(result))
    assert len(model_figures.against_quality(result).axes) == 1


def test_a_line_varies_one_setting_and_takes_in_the_rows_own_point():
    result = comparison(cem=episodes(0))
    result["sweep"] = [
        figures(episodes(horizon)) | {"row": "cem", "planner": "cem", "horizon": horizon, "budget": budget}
        for horizon in (2, 9)
        for budget in (30, 60)
    ]
    horizons, budgets = (lines.along(result, "cem", setting).values() for setting in lines.SETTINGS)
    assert [(own["horizon"], own["budget"]) for own in horizons] == [(2, 60), (3, 60), (9, 60)]
    assert [(own["horizon"], own["budget"]) for own in budgets] == [(2, 30), (2, 60)]


@pytest.mark.parametrize("names", ["a", "ab"])
def test_no_table_has_a_row_or_column_that_was_not_measured(names):
    result = comparison(**{name: episodes(1) for name in names})
    found = tables(result)
    assert found[0].header == ["", "return"]
    assert not [text for table in found for row in table.rows for text in row if text == "not measured"]


def test_decisions_over_seeds_are_no_surer_than_those_of_their_episodes():
    alike = decisions({"mean": 0.5, "low": 0.3, "high": 0.7})
    assert over_runs([alike] * 4)["rank_correlation"] == pytest.approx({"mean": 0.5, "low": 0.4, "high": 0.6})
    assert over_runs([alike, None]) is None


def test_an_export_leaves_no_figure_of_the_comparison_before(tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.report.aggregate.export.DPI", 20)
    plain = comparison(a=episodes(1), b=episodes(5))
    report.write_export(tmp_path, with_models(dict(plain), a=(0.1, 0.2, 1), b=(3.4, 0.9, 1)))
    report.write_export(tmp_path, plain)
    assert [path.name for path in tmp_path.glob("*.pdf")] == ["compare-utility.pdf"]
    assert (tmp_path / "earlier/1/compare-error.pdf").exists()

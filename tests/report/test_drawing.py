import base64
import csv
import json
import re
import runpy
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wmplan.cli import app
from wmplan.evaluation.comparison.figures import return_against_cost, sweep
from wmplan.report import page
from wmplan.report.aggregate import curves_csv
from wmplan.report.aggregate.figures import learning_curves
from wmplan.runs.folder import RunFolder

ROOT = Path(__file__).parents[2]


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)])


def titles(html):
    return re.findall(r'<img alt="([^"]+)"', html)


def test_many_runs_with_an_export(make_run, tmp_path, monkeypatch):
    monkeypatch.setattr("wmplan.report.aggregate.export.DPI", 30)
    name = {"name": r"<script>$\nosuch{$"}
    runs = [
        make_run(seed, f"dmc:walker-{task}", final, settings=name)
        for task in ("walk", "run")
        for seed, final in enumerate([200, 300, 400, None])
    ]
    out, export = tmp_path / "all.html", tmp_path / "paper"
    export.mkdir()
    (export / "across_tasks-2.pdf").touch()
    result = json.loads(report(*runs, "--out", out, "--export", export, "--json").stdout)
    assert result["report"] == str(out)
    assert "across_tasks-2.pdf" in result["warnings"][-1]

    html = out.read_text()
    assert titles(html)[:2] == ["Return against env steps", "Return against wall clock"]
    assert len(titles(html)) == 3
    assert "3 (+1 unfinished)" in html
    assert "github.com/danijar/dreamerv3 at e3f0224" in html
    assert not re.search(r"https?://|<script|<link", html)
    assert "&lt;script&gt;" in html

    def column(file, name):
        return [row[name] for row in csv.DictReader((export / file).read_text().splitlines())]

    assert column("scores.csv", "return") == ["300.0", "300.0"]
    assert float(*column("iqm.csv", "iqm")) == pytest.approx(0.3)
    assert float(column("profiles.csv", "share")[30]) == pytest.approx(1 / 3)
    assert column("curves.csv", "split").count("test") == 6
    assert (export / "return-env_steps.pdf").read_bytes().startswith(b"%PDF")
    assert (export / "across_tasks-1.png").read_bytes().startswith(b"\x89PNG")


def test_bad_references_exit_2_before_anything_is_written(make_run, tmp_path):
    run = make_run()
    curves = tmp_path / "curves.csv"
    for options, message in ([], "Cannot read"), (["--export", tmp_path], "would write over"):
        result = report(run, "--reference", curves, *options)
        assert result.exit_code == 2
        assert message in result.stderr
    assert not (run / "report.html").exists()


def test_the_figure_draws_the_mean_of_finished_seeds_and_says_what_is_not_comparable(make_run, overview_of):
    curves = {100_000: 300}, {100_000: 500}, {10_000: 0, 20_000: 0}
    settings = {"env.action_repeat": 1}
    overview = overview_of(
        [make_run(i, final=None if i == 2 else 1, curve=c, settings=settings) for i, c in enumerate(curves)]
    )
    (ax,) = learning_curves(overview.groups, overview.references, "env_steps", "return").axes
    own = {line.get_linestyle(): line.get_xydata().tolist() for line in ax.lines}
    assert (own["-"], own[":"]) == ([[100_000, 400]], [[10_000, 0], [20_000, 0]])
    assert "not comparable" in ax.get_title()
    assert ax.get_xlim()[1] < 110_000


def test_a_pixel_run_shows_image_quality_and_its_video(make_run):
    run = RunFolder(make_run(env="pillars", settings={"env.pixels": True}))
    fidelity = {name: [0.1, 0.2] for name in ("rmse", "persistence_rmse", "crps", "ssim", "persistence_ssim")}
    fidelity |= {
        "psnr": [31.5, 28],
        "persistence_psnr": [25, 20],
        "mase": [None, None],
        "mase_by_channel": None,
    }
    fidelity |= {
        "horizon": [1, 2],
        "forecasts": [5, 5],
        "tolerance": 0.25,
        "tolerance_horizon": 2,
        "censored": True,
    }
    run.write_json("summary.json", run.read_json("summary.json") | {"fidelity": fidelity})
    (run.path / "dream.webp").write_bytes(b"RIFF")
    html = page.write_report([run.path]).read_text()
    assert "PSNR and SSIM against horizon" in titles(html)
    assert "<td>31.5</td>" in html
    assert f"data:image/webp;base64,{base64.b64encode(b'RIFF').decode()}" in html


def test_every_planner_has_its_own_colour_and_the_policy_is_a_level(make_utility):
    planners = ["shooting", "cem", "icem", "mppi", "gradient", "constrained", "random", "oracle", "guided"]
    result = {
        "horizon": 3,
        "budget": 60,
        "paired": [],
        "utility": {name: make_utility(70) for name in [*planners, "policy"]},
        "sweep": [
            make_utility(90) | {"planner": name, "horizon": 3, "budget": 60, "model_steps": 60}
            for name in planners
        ],
    }
    lines = sweep(result).axes[0].lines
    assert len({line.get_color() for line in lines}) == 10
    assert list(lines[-1].get_ydata()) == [70, 70]


@pytest.mark.parametrize(
    ("budget", "lines"), [(60, [([4, 10, 32], [4, 70, 32])]), (30, [([4, 32], [4, 32]), ([10], [70])])]
)
def test_a_sweep_of_horizons_is_drawn_with_the_runs_own(make_utility, budget, lines):
    setting = {"planner": "cem", "budget": 60, "model_steps": 60}
    result = {
        "horizon": 10,
        "budget": budget,
        "paired": [],
        "utility": {"cem": make_utility(70) | {"model_steps": budget}},
        "sweep": [make_utility(horizon) | setting | {"horizon": horizon} for horizon in (4, 32)],
    }
    drawn = sweep(result).axes[1].lines
    assert [(list(line.get_xdata()), list(line.get_ydata())) for line in drawn] == lines


def test_a_sweep_of_cost_budgets_is_drawn_with_the_runs_own(make_utility):
    setting = {"row": "cem", "planner": "cem"}
    result = {
        "objective": {"cost_budget": 5},
        "utility": {"cem": make_utility(50, cost=4)},
        "cost_sweep": [make_utility(10 * n, cost=n) | setting | {"cost_budget": n} for n in (9, 1)],
    }
    assert list(return_against_cost(result).axes[0].lines[0].get_ydata()) == [10, 50, 90]


def test_a_comparison_needs_no_run_beside_it(make_utility, tmp_path):
    steps = {"policy": 0, "guided": 600}
    result = {"format": 1, "env": "dmc:walker-walk", "runs": [{"seed": 0, "env_steps": 9}], "agent": "guided"}
    result |= {"split": "test", "unit": "episode", "horizon": 3, "budget": 600, "shortfall": None}
    result |= {"paired": [], "sweep": [], "exploitation": {}, "planners": {}}
    result["utility"] = {
        name: make_utility(70) | {"model_steps": n, "latency_ms": 1} for name, n in steps.items()
    }
    RunFolder(tmp_path).write_json("compare.json", result)
    assert titles(page.write_report([tmp_path]).read_text()) == ["Planners"]


def test_the_readme_figure_is_drawn_from_the_curves_alone(make_run, overview_of, tmp_path):
    groups = overview_of([make_run(0, task) for task in ("dmc:walker-walk", "dmc:reacher-easy")]).groups
    RunFolder(tmp_path).write_csv("dmc.csv", curves_csv.as_rows(groups))
    runpy.run_path(ROOT / "benchmarks/draw_curves.py")["draw"](tmp_path / "dmc.csv", tmp_path / "curves.png")
    assert 10_000 < (tmp_path / "curves.png").stat().st_size < 100_000

import numpy as np
import pytest

from wmplan.core.errors import InputError
from wmplan.report.aggregate.curves import band


def means(overview):
    return {row["agent"]: row["return"] and row["return"]["mean"] for row in overview.numbers["scores"]}


def test_seeds_are_averaged_with_a_t_interval(make_run, overview_of):
    harmless = {"description": "again", "eval.episodes": 5, "train.keep_checkpoints": 1, "env.pixels": None}
    runs = [make_run(0, final=400), make_run(1, final=500), make_run(2, final=600, settings=harmless)]
    (row,) = overview_of(runs).numbers["scores"]
    assert row["return"] == pytest.approx({"mean": 500, "low": 251.586, "high": 748.414}, abs=1e-3)
    assert (row["seeds"], row["wall_seconds"], row["safe_success"]) == ([0, 1, 2], 1020, None)


@pytest.mark.parametrize("seeds", [1, 3])
def test_one_seed_or_a_tie_has_no_interval(seeds, make_run, overview_of):
    (row,) = overview_of([make_run(seed, safe=1.0) for seed in range(seeds)]).numbers["scores"]
    assert row["safe_success"] == {"mean": 1, "low": None, "high": None}


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"env.action_repeat": 4}, "dmc:walker-walk dmc (guided), env.action_repeat=4"),
        ({"env.pixels": True}, "dmc:walker-walk, pixels dmc (guided)"),
        ({"env.id": "dmc:walker-run"}, "dmc:walker-run dmc (guided)"),
        ({"env.max_steps": 200}, "dmc:walker-walk, env.max_steps=200 dmc (guided)"),
        ({"agent.planner": "policy"}, "dmc:walker-walk dmc (policy)"),
        ({"name": None}, "dmc:walker-walk rssm (guided)"),
        ({"train.batch": None}, "dmc:walker-walk dmc (guided), train.batch unset"),
        ({"train.batch": 8, "train.window": 3}, "dmc:walker-walk dmc (guided), train.batch=8 and 1 more"),
    ],
)
def test_other_settings_make_another_group(settings, label, make_run, overview_of):
    rows = overview_of([make_run(0, final=100), make_run(1, final=900, settings=settings)])
    found = {f"{group.task} {group.agent}": group.tests[0].scores["return"] for group in rows.groups}
    assert found.pop(label) == 900
    assert list(found.values()) == [100]


def test_other_budgets_are_not_averaged(make_run, overview_of):
    short = make_run(1, final=100, curve={50_000: 90}, settings={"train.env_steps": 50_000})
    assert means(overview_of([make_run(0), short])) == {
        "dmc (guided), train.env_steps=100000": 500,
        "dmc (guided), train.env_steps=50000": 100,
    }


def test_a_repeated_seed_or_folder_counts_once(make_run, overview_of):
    stopped, first, second = make_run(0, final=None), make_run(0, final=300), make_run(1, final=600)
    overview = overview_of([stopped, first, first, second])
    assert means(overview) == {"dmc (guided)": 450}
    assert sum("no replication" in warning for warning in overview.numbers["warnings"]) == 2


@pytest.mark.parametrize("how", ["no summary", "short", "extended", "half a line", "no log"])
def test_an_unfinished_seed_is_named_and_in_no_mean(how, make_run, overview_of):
    curve = {50_000: 0} if how == "short" else {50_000: 0, 100_000: 0}
    run = make_run(1, final=None if how == "no summary" else 0, curve=curve)
    log = run / "metrics.jsonl"
    if how == "no log":
        log.unlink()
    elif ending := {
        "half a line": '{"format": 1, "env',
        "extended": '{"format": 1, "env_steps": 100001}\n',
    }.get(how):
        log.write_text(log.read_text() + ending)
    overview = overview_of([make_run(0), run])
    assert means(overview) == {"dmc (guided)": 500}
    assert overview.numbers["scores"][0]["unfinished_seeds"] == [1]
    assert f"{run} is unfinished" in overview.numbers["warnings"][0]
    assert band(overview.groups[0].finished, "env_steps", "return").mean.tolist() == [100, 400]


def test_a_score_that_only_some_seeds_have_has_no_mean(make_run, overview_of):
    numbers = overview_of([make_run(0, safe=0.9), make_run(1)]).numbers
    assert numbers["scores"][0]["safe_success"] is None
    assert "Only some seeds" in numbers["warnings"][0]


def test_the_mean_curve_interpolates_and_never_extrapolates(make_run, overview_of):
    runs = [make_run(0, curve={20_000: 0, 100_000: 800}), make_run(1, curve={30_000: 300, 100_000: 600})]
    seeds = overview_of(runs).groups[0].seeds
    expected = [[30_000, 100_000], [200, 700], [100, 600], [300, 800]]
    assert np.array(band(seeds, "env_steps", "return")).tolist() == expected
    assert band(seeds, "wall_seconds", "return").x.tolist() == [300, 1000]


def test_a_score_that_is_not_finite_is_refused(make_run, overview_of):
    summary = make_run(final=123) / "summary.json"
    summary.write_text(summary.read_text().replace("123", "NaN"))
    with pytest.raises(InputError, match=r"damaged.*not finite"):
        overview_of([summary.parent])


def test_agents_meet_on_shared_tasks_at_equal_steps_on_one_scale(make_run, overview_of):
    other, brief = {"name": "other"}, {"name": "brief", "train.env_steps": 50_000}
    runs = [
        make_run(0, f"dmc:walker-{task}", final)
        for task, final in (("walk", 800), ("run", 400), ("stand", 0))
    ]
    runs += [make_run(0, f"dmc:walker-{task}", 100, settings=other) for task in ("walk", "run")]
    runs += [
        make_run(0, "dmc:walker-walk", 1, {50_000: 1}, settings=brief),
        make_run(0, "gym:Pendulum-v1", -150),
    ]
    runs += [make_run(0, "pillars", safe=0.9), make_run(0, "merge", safe=0.5)]
    numbers = overview_of(runs).numbers
    found = {
        (pool["scale"], *pool["tasks"]): {
            name: agent["iqm"]["mean"] for name, agent in pool["agents"].items()
        }
        for pool in numbers["aggregates"]
    }
    assert found == {
        ("return / 1000", "dmc:walker-run", "dmc:walker-walk"): pytest.approx(
            {"dmc (guided)": 0.6, "other (guided)": 0.1}
        ),
        ("safe success", "merge", "pillars"): pytest.approx({"dmc (guided)": 0.7}),
    }
    assert sorted(line.split(": ")[0] for line in numbers["left_out"]) == [
        "brief (guided) on dmc:walker-walk",
        "dmc (guided) on dmc:walker-stand",
        "dmc (guided) on gym:Pendulum-v1",
    ]


def test_settings_tuned_by_task_are_not_one_agent(make_run, overview_of):
    numbers = overview_of([make_run(), make_run(0, "dmc:walker-run", settings={"train.batch": 8})]).numbers
    assert numbers["aggregates"] == []
    assert len(numbers["left_out"]) == 2

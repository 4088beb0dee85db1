import gzip
import json
import os
from pathlib import Path

import pytest

from wmplan.core.errors import InputError
from wmplan.report.aggregate import curves_csv
from wmplan.report.aggregate.csv_rows import MAX_BYTES
from wmplan.report.aggregate.figures import learning_curves
from wmplan.report.aggregate.published import published_means
from wmplan.report.aggregate.references import read_reference
from wmplan.report.aggregate.scores import reference_score
from wmplan.runs.folder import RunFolder

TABLE = "step,reward,seed\n0,10,1\n100000,900.5,1\n0,20,2\n100000,700.5,2\n"
RUN = {"task": "dmc_ball_in_cup_catch", "method": "dreamerv3", "seed": 0, "xs": [1e4, 1e5], "ys": [5, 800.5]}
RUNS = json.dumps([RUN]).encode()


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def quoted(overview):
    return {row["agent"]: row["return"] for row in overview.numbers["references"]}


def test_published_means_match_the_task_and_the_observation(make_run, overview_of):
    assert quoted(overview_of([make_run()])) == {
        "DreamerV3, published": 475.2,
        "TD-MPC2, published": 961.9,
        "SimbaV2 (UTD 2), published": 961.5,
        "SimbaV2 (UTD 8), published": 958.8,
    }
    assert quoted(overview_of([make_run(settings={"env.pixels": True})])) == {"DreamerV3, published": 638.9}
    assert quoted(overview_of([make_run(settings={"env.max_steps": 200})])) == {}


def test_means_of_a_v4_mujoco_task_are_drawn_on_its_v5_with_a_caveat(make_run, overview_of):
    overview = overview_of([make_run(env="gym:Hopper-v5")])
    assert quoted(overview) == {
        "SimbaV2 (UTD 2), published": 2821.1,
        "SimbaV2 (UTD 8), published": 2927.3,
        "MR.Q, published": 2249.4,
    }
    assert all("v4" in row["caveat"] for row in overview.numbers["references"])
    assert quoted(overview_of([make_run(env="gym:Hopper-v3")])) == {}


def test_meta_world_is_scored_by_success_beside_the_published_means(make_run, overview_of):
    runs = [
        make_run(env=f"metaworld:{task}", success=rate) for task, rate in [("hammer", 0.5), ("door-open", 1)]
    ]
    numbers = overview_of(runs).numbers
    hammer = {row["agent"]: row["success"] for row in numbers["references"] if "hammer" in row["task"]}
    assert hammer == {"DreamerV3, published": 0, "SAC, published": 0.133, "TD-MPC2, published": 0.9}
    [pool] = numbers["aggregates"]
    assert (pool["scale"], pool["agents"]["dmc (guided)"]["iqm"]["mean"]) == ("success", 0.75)


def test_a_final_score_is_quoted_with_its_own_steps_and_drawn_as_a_level(make_run, overview_of):
    overview = overview_of([make_run(env="safety:SafetyPointGoal1-v0", cost=7)])
    assert overview.numbers["scores"][0]["cost"]["mean"] == 7
    references = overview.numbers["references"]
    assert {row["agent"]: (row["env_steps"], row["return"], row["cost"]) for row in references} == {
        "PPO-Lagrangian, published": (10_000_000, 12.96, 25.8),
        "CPO, published": (10_000_000, 20.46, 28.84),
        "SAC-Lagrangian, published": (3_000_000, 21.45, 19.17),
        "TD3-Lagrangian, published": (3_000_000, 25.27, 28.0),
        "TD3-PID, published": (3_000_000, 18.76, 12.17),
    }
    [axes] = learning_curves(overview.groups, overview.references, "env_steps", "cost").axes
    assert axes.get_xlim()[1] < 200_000
    levels = [[cost, cost] for cost in (25.8, 28.84, 19.17, 28.0, 12.17, 7)]
    assert [list(line.get_ydata()) for line in axes.lines] == levels


def test_a_table_quotes_no_value_between_published_points(make_run, overview_of):
    run = make_run(curve={50_000: 1}, settings={"train.env_steps": 50_000})
    returns = quoted(overview_of([run]))
    assert returns["DreamerV3, published"] == 289.2
    assert returns["TD-MPC2, published"] is None


def test_another_action_repeat_is_not_comparable(make_run, overview_of):
    assert overview_of([make_run()]).numbers["warnings"] == []
    warnings = overview_of([make_run(settings={"env.action_repeat": 1})]).numbers["warnings"]
    assert len(warnings) == 4
    assert all("not comparable" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("name", "content", "agent", "pixels"),
    [
        ("tdmpc2/cup-catch.csv", TABLE, "tdmpc2", False),
        ("tdmpc2-pixels/cup-catch.csv", TABLE, "tdmpc2-pixels", True),
        ("sac-cup-catch (1).CSV", "\ufeff" + TABLE.replace("\n", "\r\n") + ",,\r\n", "sac", False),
        ("sac/ball_in_cup-catch.csv", TABLE.replace(",", "; ").title(), "sac", False),
        ("dmc_proprio-dreamerv3.json.gz", gzip.compress(RUNS, mtime=0), "dreamerv3", False),
        ("dmc_proprio-dreamerv3.json.gz", RUNS, "dreamerv3", False),
        ("dmc_vision-dreamerv3.json", b"\xef\xbb\xbf" + RUNS, "dreamerv3", True),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_score_files_as_people_save_them(name, content, agent, pixels, tmp_path):
    (group,) = read_reference(saved(tmp_path, name, content))
    assert (group.task, group.agent) == (("dmc:ball_in_cup-catch", pixels), agent)
    assert reference_score(group, 100_000, "return") == 800.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("scores.csv", TABLE, "Only its name tells the task"),
        ("cup-catch.csv", "", "holds no scores"),
        ("cup-catch.csv", TABLE.encode("utf-16"), "not UTF-8"),
        ("cup-catch.csv", TABLE.replace("reward", "success"), "no column 'reward'"),
        ("cup-catch.csv", TABLE.replace("100000", "100.000"), "line 3: step is '100.000'"),
        ("cup-catch.csv", TABLE.replace("900.5", "nan"), "line 3: reward"),
        ("cup-catch.csv", TABLE.replace("900.5", "9005"), "from 0 to 1000"),
        ("cup-catch.csv", TABLE[:-6], "line 5, has 2 cells"),
        ("cup-catch.csv", TABLE + "0,30,2\n", "two scores at one step"),
        ("scores.json", RUNS, "`proprio` or `vision`"),
        ("proprio.json", RUNS[:-9], "not a dm_control score file"),
        ("proprio.json", json.dumps([RUN, RUN]), "comes twice"),
        ("proprio.json", json.dumps([RUN | {"ys": [1]}]), "2 xs but 1 ys"),
        ("proprio.json", json.dumps([RUN | {"task": "atari_pong"}]), "no dm_control task"),
        ("proprio.json.gz", gzip.compress(RUNS)[:-12], "Cannot read"),
        ("proprio.json.gz", gzip.compress(b" " * (MAX_BYTES + 1)), "over the limit"),
        ("curves.csv", "format,task\n2,pillars\n", "A newer one may read it"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_reference(saved(tmp_path, name, content))


def test_a_file_of_another_task_is_named_and_not_drawn(make_run, overview_of, tmp_path):
    overview = overview_of([make_run()], [saved(tmp_path, "walker-walk-backwards.csv", TABLE)])
    assert {reference.task.env for reference in overview.references} == {"dmc:walker-walk"}
    assert "dmc:walker-walk_backwards" in overview.numbers["warnings"][0]


def test_exported_curves_read_back_as_they_were(make_run, overview_of, tmp_path):
    runs = [
        make_run(seed, final=final, safe=0.25, cost=3.5, settings={"name": "=1+1"})
        for seed, final in enumerate([9.5, None])
    ]
    groups = overview_of(runs).groups
    path = tmp_path / "curves.csv"
    RunFolder(tmp_path).write_csv(path.name, curves_csv.as_rows(groups))
    assert ",'=1+1 (guided)," in path.read_text()
    assert [group._replace(source="") for group in read_reference(path)] == groups

    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(InputError, match="cut short"):
        read_reference(path)


@pytest.mark.skipif("WMPLAN_SCORE_FILES" not in os.environ, reason="needs the projects' own score files")
def test_the_quoted_means_follow_from_the_projects_own_files():
    folder = Path(os.environ["WMPLAN_SCORE_FILES"])
    files = {"DreamerV3": "dmc_proprio-dreamerv3.json.gz", "TD-MPC2": "tdmpc2-walker-walk.csv"}
    raw = {(f"{a}, published", g.task): g for a, name in files.items() for g in read_reference(folder / name)}
    ours = {(group.agent, group.task): group.seeds[0].curve for group in published_means()}
    assert len(raw) == 19
    for key, group in raw.items():
        for point in ours[key]:
            assert reference_score(group, point.env_steps, "return") == pytest.approx(
                point.scores["return"], abs=0.051
            )

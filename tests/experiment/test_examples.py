"""The examples that docs/extending.md links to, run through the command line."""

import json
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_a_users_own_planner_task_and_model(start_cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    names = "env.id=my_task:Park", "model.kind=my_model:Linear", "agent.planner=my_planner:Steady"
    sets = [word for name in (*names, "train.updates_per_step=1") for word in ("--set", name)]
    process = start_cli("run", "smoke", "--json", *sets)
    out, err = process.communicate()
    assert process.returncode == 0, err
    summary = json.loads(out)
    assert summary["utility"]["my_planner:Steady"]["return"]["mean"] > 0.5  # it moved toward the goal
    assert summary["fidelity"]["rmse"][0] < summary["fidelity"]["persistence_rmse"][0]
    assert (tmp_path / "runs" / "smoke-my_task-Park-seed0" / "report.html").exists()


def test_each_is_under_40_lines():
    def lines(*patterns):
        return sum(
            len(path.read_text().splitlines()) for pattern in patterns for path in EXAMPLES.glob(pattern)
        )

    assert 0 < max(lines("my_planner.py"), lines("my_model.py"), lines("my_task.py", "park/*")) < 40

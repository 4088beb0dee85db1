import shlex

import pytest
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app
from wmplan.experiment import checks
from wmplan.experiment.assessment.config import assessment_config
from wmplan.runs.folder import RunFolder


@pytest.mark.parametrize(
    "then",
    [
        [],
        [
            "agent.planner=cem",
            "planners.cem.iterations=2",
            "env.kwargs.nan_in_episode=99",
            "agent.horizon=10",
        ],
    ],
)
def test_a_changed_assessment_is_told_the_command_that_made_the_folder(then, tmp_path, monkeypatch):
    folder = RunFolder(tmp_path / "my run").created()
    stored, _ = assessment_config("outside_toys:Exact", "toys:Slider-v0", 3, then)
    folder.config.write_text(checks.as_toml(stored))
    with pytest.raises(wmplan.InputError, match=r"agent\.horizon was") as refusal:
        wmplan.assess("outside_toys:Exact", "toys:Slider-v0", folder.path, overrides=["agent.horizon=3"])

    def check(model, env, out, seed, overrides):
        assert out == folder.path
        assert assessment_config(model, env, seed, overrides)[0] == stored
        raise wmplan.RunError("the same experiment")

    monkeypatch.setitem(vars(wmplan), "assess", check)
    advised = shlex.split(str(refusal.value).partition("with: wmplan ")[2])
    assert "the same experiment" in CliRunner().invoke(app, advised, catch_exceptions=False).stderr

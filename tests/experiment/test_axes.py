import json

import numpy as np
import pytest

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.errors import InputError
from wmplan.envs.registry import make_environment
from wmplan.experiment.components import Components


def test_reasoning_is_saved_and_drawn_beside_chance(smoke_run):
    result = wmplan.evaluate(smoke_run, "reasoning", quiet=True)["reasoning"]
    assert result["physion_style"]["chance"] == 0.5
    assert result["physion_style"]["human_ceiling"] is None
    assert result["clevrer_style"]["explanatory"]["chance"] == pytest.approx(1 / 3)
    assert all(0 < split["random"]["mean"] < 0.7 for split in result["phyre_style"].values())
    assert json.loads((smoke_run / "evaluation.json").read_text())["axes"]["reasoning"] == result
    assert "PHYRE-style, across templates" in (smoke_run / "report.html").read_text()


def test_a_shift_changes_the_scores(smoke_run):
    result = wmplan.evaluate(smoke_run, "shift", overrides=["shift.friction=[]"], quiet=True)["shift"]
    assert "lists no change" in result.pop("friction")["not_applicable"]
    for name, curve in result.items():
        assert len({point["fidelity"]["rmse"][0] for point in curve["points"]}) == 2, name


def test_a_gymnasium_env_has_no_reasoning(slider_run):
    assert "simulator" in wmplan.evaluate(slider_run, "reasoning", quiet=True)["reasoning"]["not_applicable"]


def test_a_missed_or_unmeasured_threshold_fails_the_command(slider_run, start_cli):
    met = "qualify.at_least.utility.success=0.1"
    assert wmplan.evaluate(slider_run, overrides=[met], quiet=True)["qualification"]["passed"] is True
    missed = "qualify.at_least.fidelity.tolerance_horizon=99", "qualify.at_most.utility.collision=0.1"
    process = start_cli("evaluate", slider_run, *(f"--set={key}" for key in (met, *missed)))
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert errors.count("Not qualified") == 2
    assert "must be at least 99" in errors
    assert "utility.collision is not measured" in errors


@pytest.mark.parametrize(
    ("setting", "message"),
    [("at_least.utility.sucess=0.5", "Did you mean"), ("at_most.utility.collision=5", "0.05 for 5%")],
)
def test_a_bad_threshold_is_refused_before_training(setting, message, tmp_path):
    with pytest.raises(InputError, match=message):
        wmplan.run("smoke", tmp_path, overrides=[f"qualify.{setting}"])


def test_obstacles_are_non_solid_in_training_alone():
    config = load_config("ghosts")
    environment = make_environment(config.env)

    def touches(environment):
        simulator = environment.make_simulator()
        rng = np.random.default_rng(0)
        return simulator.play(
            simulator.starts(rng, 256), simulator.random_actions(rng, 256, 20)
        ).collided.any()

    assert touches(environment)
    assert not touches(Components(config, environment).training_environment)

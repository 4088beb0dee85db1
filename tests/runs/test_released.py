"""A run folder of each released format must open whole. Never regenerate these: add a new one."""

import json
import shutil
from pathlib import Path

import jax
import pytest

import wmplan
from wmplan.experiment import learning
from wmplan.experiment.stored import open_run
from wmplan.report.page import write_report
from wmplan.runs.checkpoints import Checkpoints

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("stored", [RELEASED / "format-1"], ids=lambda p: p.name)
def test_it_scores_as_it_did_and_trains_on(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    summary, again = json.loads((run / "summary.json").read_text()), wmplan.evaluate(run, quiet=True)
    then, now = (result["utility"]["cem"]["return"]["mean"] for result in (summary, again))
    assert now == pytest.approx(then, abs=0.1)
    # The stored curve used every start that reached each horizon. One set of starts now serves all
    # horizons, which can end the curve sooner, so only the horizons that both have are compared.
    stored_rmse, rmse = summary["fidelity"]["rmse"], again["fidelity"]["rmse"]
    assert 0 < len(rmse) <= len(stored_rmse)
    assert rmse == pytest.approx(stored_rmse[: len(rmse)], rel=0.3)
    assert "Learning curve" in write_report([run]).read_text()

    longer = wmplan.run(run / "config.toml", run, overrides=["train.env_steps=1050"], quiet=True)
    assert (longer["resumed_from_env_steps"], longer["env_steps"]) == (1000, 1050)


@pytest.mark.parametrize("name", ["format-1-dreamerv3", "format-1-pixels"])
def test_other_networks_still_fit_their_checkpoints(name):
    run, checkpoint = open_run(RELEASED / name), Checkpoints(RELEASED / name / "checkpoints").latest()
    state = jax.eval_shape(learning.make_learner(run.config, run.spec, run.model).init, jax.random.key(0))
    restored = [checkpoint.tree(*item) for item in state._asdict().items()]
    learned = [name for name in checkpoint.arrays if not name.startswith(("replay", "moments"))]
    assert len(jax.tree.leaves(restored)) == len(learned)

    then = run.folder.read_json("summary.json")["utility"]
    for agent, now in wmplan.evaluate(RELEASED / name, "utility", quiet=True)["utility"].items():
        assert now["return"]["mean"] == pytest.approx(then[agent]["return"]["mean"], abs=0.3)


def test_a_dreamer_run_that_trained_in_rounds_goes_on_in_rounds(tmp_path):
    run = shutil.copytree(RELEASED / "format-1-dreamerv3", tmp_path / "run")
    then = json.loads((run / "summary.json").read_text())
    with pytest.raises(wmplan.InputError, match=r"resume that one with: wmplan run .*config\.toml --out"):
        wmplan.run("dreamerv3", run, overrides=[f"env.id={then['env']}"], quiet=True)
    steps = then["env_steps"] + 100
    longer = wmplan.run(run / "config.toml", run, overrides=[f"train.env_steps={steps}"], quiet=True)
    assert (longer["resumed_from_env_steps"], longer["env_steps"]) == (then["env_steps"], steps)
    assert longer["updates"] > then["updates"]


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("format-1", {"value": "critic"}),
        ("format-1-dreamerv3", {"critic": "value", "replayed_critic": "replayed_value"}),
    ],
)
def test_logged_losses_take_the_names_of_their_weights_once(name, renamed, tmp_path):
    then = json.loads((RELEASED / name / "metrics.jsonl").read_text().splitlines()[-1])["loss"]
    loaded, saved_again = Checkpoints(RELEASED / name / "checkpoints").latest(), Checkpoints(tmp_path)
    saved_again.save(1, loaded.arrays, {"logs": loaded.record["logs"]}, keep=1)
    for checkpoint in loaded, saved_again.latest():
        now = checkpoint.record["logs"]["metrics.jsonl"][-1]["loss"]
        assert now == {renamed.get(term, term): value for term, value in then.items()}

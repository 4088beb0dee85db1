import shutil

import pytest
from toys import Slider

import wmplan
from wmplan.config.loading import read_experiment
from wmplan.launch.study import measures
from wmplan.launch.study.plan import make_study
from wmplan.launch.study.results import findings

QUICK = {"eval": {"episodes": 6, "pairs": 4}, "roles.updates": 100, "study.trajectories": 3}


def test_gap_has_at_least_twelve_models():
    study = make_study(read_experiment("gap"), 3, ["study.experiment=merge"])
    assert len(study.trained) * study.table.checkpoints >= 12
    assert {entry.config.model.kind for entry in study.trained} == {"rssm", "ensemble", "jepa"}
    assert {(entry.config.env.id, entry.config.seed) for entry in study.trained} == {("merge", 3)}


def test_a_study_of_trained_runs_correlates_and_resumes(slider_run, tmp_path, monkeypatch):
    twin = shutil.copytree(slider_run, tmp_path / "twin")
    settings = QUICK | {"study.runs": [str(slider_run), str(twin)], "study.checkpoints": 3}
    with pytest.raises(wmplan.InputError, match=r"3 different trained checkpoints.*same weights"):
        wmplan.run("gap", tmp_path / "gap", overrides=settings, quiet=True)
    wmplan.run(twin / "config.toml", twin, overrides=["train.env_steps=1050"], quiet=True)
    result = wmplan.run("gap", tmp_path / "gap", overrides=settings, quiet=True)
    early, late = (model["cheap"]["rmse_1"]["value"] for model in result["models"][:2])
    assert len(result["models"]) == 4
    assert early != late
    assert result["targets"]["utility"] == "success"
    assert sum("counts once" in warning for warning in result["warnings"]) == 2
    assert 'class="sortable"' in (tmp_path / "gap/report.html").read_text()
    monkeypatch.delattr(measures, "measure")
    assert wmplan.run("gap", tmp_path / "gap", overrides=settings, quiet=True)["models"] == result["models"]

    step = Slider.step
    monkeypatch.setattr(Slider, "step", lambda env, action: step(env, action / 2))
    with pytest.raises(AttributeError, match="measure"):  # the saved scores are of another env
        wmplan.run("gap", tmp_path / "gap", overrides=settings, quiet=True)


def test_an_unusable_output_folder_is_refused_before_training(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delattr("wmplan.launch.study.command._train")
    with pytest.raises(wmplan.InputError, match="--out"):
        wmplan.run("gap", tmp_path / "file/out", quiet=True)


def test_an_error_that_falls_as_success_rises_predicts_it():
    def row(success, error, look):
        real = {"safe_success": {"mean": success}, "success": {"mean": success}}
        cheap = {
            "error": measures._metric("fidelity", error, True),
            "look": measures._metric("video", look, False),
        }
        return {"utility": real, "data_engine": real, "cheap": cheap}

    found = findings([row(0.1, 4, 2), row(0.2, 3, 1), row(0.5, 2, 4), row(0.9, 1, 3)])
    assert [c["utility"]["spearman"]["mean"] for c in found["correlations"].values()] == pytest.approx(
        [1, 0.6]
    )
    assert found["best"]["utility"] == "error"


def test_a_state_models_imagined_clips_are_rendered_and_scored(smoke_run, opengl):
    settings = {"video": {"backbone": "none", "clips": 2, "frames": 5}}
    video = wmplan.evaluate(smoke_run, "video", 2, settings, quiet=True)["video"]
    assert 15 < video["metrics"]["psnr"]["value"]["mean"] < 100
    assert video["metrics"]["penetration_rate"]["value"]
    clips = (smoke_run / "clips" / side for side in ("generated", "reference"))
    assert wmplan.video(*clips, "none", out=smoke_run / "again", quiet=True)["metrics"] == video["metrics"]

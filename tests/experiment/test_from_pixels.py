import shutil

import numpy as np
import pytest
from PIL import Image

import wmplan
from wmplan.experiment.stored import open_run
from wmplan.runs.checkpoints import Checkpoints

TINY = {
    "env": {"id": "toys:SeenSlider", "pixels": True, "image_size": 16},
    "models.rssm": {"keypoints": 1, "cnn_depth": 4},
    "objective.terminal_value": 0,
    "train.learning_rate": 1e-2,
}


def test_it_learns_from_images_and_shows_its_imagined_rollouts(slider_toml, tmp_path):
    """Random actions return about -12 here, and a perfect agent about -1."""
    summary = wmplan.run(slider_toml, tmp_path, overrides=TINY, quiet=True)
    assert summary["utility"]["cem"]["return"]["mean"] > -4
    fidelity = summary["fidelity"]
    assert fidelity["psnr"][-1] > fidelity["persistence_psnr"][-1]
    assert 0.5 < fidelity["ssim"][-1] < 1
    with Image.open(tmp_path / "dream.webp") as video:
        assert video.n_frames == 5
    page = (tmp_path / "report.html").read_text()
    assert "data:image/webp" in page
    assert "PSNR" in page
    with pytest.raises(wmplan.InputError, match=r"uint8 image of the shape \(16, 16, 3\)"):
        wmplan.load(tmp_path).act(np.zeros((16, 16, 3)))


@pytest.mark.trains
def test_a_model_with_a_frozen_encoder_plans_from_codes_and_resumes_exactly(slider_toml, tmp_path):
    objects = {"env": TINY["env"], "objective.terminal_value": 0, "model.kind": "objects"}
    objects |= {"models.objects": {"hidden": 32, "memory": 4, "objects": 2}, "train.keep_checkpoints": 9}
    whole = wmplan.run(slider_toml, tmp_path, overrides=objects, quiet=True)
    assert whole["utility"]["cem"]["return"]["mean"] > -4
    assert open_run(tmp_path).replay().obs.shape[1] == 12
    for step in sorted(Checkpoints(tmp_path / "checkpoints").steps())[2:]:
        shutil.rmtree(tmp_path / "checkpoints" / str(step))
    (tmp_path / "summary.json").unlink()
    resumed = wmplan.run(slider_toml, tmp_path, overrides=objects, quiet=True)
    assert 0 < resumed["resumed_from_env_steps"] < 1000
    assert resumed["utility"]["cem"]["return"] == whole["utility"]["cem"]["return"]
    with pytest.raises(wmplan.InputError, match="not the observations"):
        wmplan.export(tmp_path, tmp_path / "dataset")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model.kind": "ensemble"}, "model.kind=rssm"),
        ({"objective.terminal_value": 1}, "set it to 0"),
        ({"model.kind": "objects", "train.interleaved": True}, "frozen encoder"),
    ],
)
def test_what_needs_states_is_refused(slider_toml, tmp_path, change, cause):
    with pytest.raises(wmplan.InputError, match=cause):
        wmplan.run(slider_toml, tmp_path, overrides=TINY | {"models.rssm": {}} | change)

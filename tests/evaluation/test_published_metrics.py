"""LPIPS and FVD."""

import os

import numpy as np
import pytest
import synthetic_clips
import torch

from wmplan import InputError, metrics
from wmplan.evaluation.video import networks, scores
from wmplan.evaluation.video.clip import Clip, Pair
from wmplan.evaluation.video.lpips import Lpips
from wmplan.evaluation.video.options import VideoConfig

DISC = synthetic_clips.moving_disc()[:3]


def scored(clips, **options):
    pairs = [Pair(str(i), Clip(a), Clip(b)) for i, (a, b) in enumerate(clips)]
    return scores.score(pairs, VideoConfig(backbone="none", **options))


def test_lpips_gives_the_numbers_of_the_lpips_package():
    """They were recorded with lpips 0.1.4, net="vgg", on the weights of timm/vgg16.tv_in1k."""
    try:
        lpips = Lpips()
    except InputError as error:
        if os.environ.get("WMPLAN_NEEDS_HUB"):
            raise
        pytest.skip(str(error))
    odd = DISC[:, :37, :50]
    assert lpips(odd, 255 - odd) == pytest.approx([0.3927, 0.37937, 0.38417], abs=1e-4)
    assert lpips(DISC, DISC).max() < 1e-9
    figure = scored([(synthetic_clips.blurred(DISC), DISC)], lpips="timm/vgg16.tv_in1k")["metrics"]["lpips"]
    assert figure["value"]["mean"] == pytest.approx(np.mean([0.32488, 0.33308, 0.343]), abs=1e-4)
    assert figure["substitute_for"] is None
    assert figure["lower_is_better"]


def test_lpips_that_was_not_asked_for_cannot_stop_the_other_metrics(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="as VGG-16"):
        scored([(DISC, DISC)], lpips=str(tmp_path))
    monkeypatch.setattr(networks, "VGG", str(tmp_path))
    monkeypatch.setattr(networks, "Backbone", lambda *_: None)
    result = scores.score([Pair("a", Clip(DISC), Clip(DISC))], VideoConfig())["metrics"]
    assert "as VGG-16" in result["lpips"]["not_measured"]
    assert result["ssim"]["value"]["mean"] == 1


class StandIn(torch.nn.Module):
    """It has I3D's signature, and gives each colour's mean."""

    def forward(self, x: torch.Tensor, rescale: bool, resize: bool, return_features: bool):
        assert list(x.shape) == [1, 3, 10, 224, 224]
        assert return_features
        assert not rescale
        assert not resize
        return x.mean((2, 3, 4))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_fvd_takes_the_first_frames_scaled_to_one_and_names_a_file_that_is_not_standard(tmp_path):
    torch.jit.script(StandIn()).save(path := str(tmp_path / "i3d.pt"))
    colours = np.random.default_rng(0).integers(0, 256, (5, 2, 3), np.uint8)
    clips = np.broadcast_to(colours[:, :, None, None, None], (5, 2, 12, 16, 24, 3)).copy()
    clips[:, :, 10:] = 0
    result = scored(clips, i3d=path, fvd_frames=10)
    expected = metrics.frechet_distance(*(colours / 127.5 - 1).swapaxes(0, 1))
    assert result["metrics"]["fvd"]["value"]["mean"] == pytest.approx(expected, rel=1e-3)
    assert "not the standard I3D" in result["warnings"][0]
    assert "few clips" in result["warnings"][1]
    assert (
        "fewer frames" in scored(clips[:, :, :9], i3d=path, fvd_frames=10)["metrics"]["fvd"]["not_measured"]
    )
    assert "video.i3d" in scored(clips[:2])["metrics"]["fvd"]["not_measured"]
    with pytest.raises(InputError, match="not I3D as TorchScript"):
        scored(clips, i3d=__file__)

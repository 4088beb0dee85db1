import json
import os
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image
from synthetic_clips import blurred, flickering, frozen, moving_disc, swapped

import wmplan
from wmplan.core.errors import InputError, RunError
from wmplan.evaluation.video import files, imagined, networks, scores
from wmplan.evaluation.video.backbones import Backbone
from wmplan.evaluation.video.clip import Clip, Pair
from wmplan.evaluation.video.options import VideoConfig
from wmplan.runs.folder import RunFolder

CORRUPTED = {
    "perfect": moving_disc,
    "blur": lambda seed: blurred(moving_disc(seed)),
    "freeze": lambda seed: frozen(moving_disc(seed)),
    "flicker": lambda seed: flickering(moving_disc(seed)),
    "swapped object": swapped,
    "shifted path": lambda seed: moving_disc(seed, shift=14),
}
PLAIN = VideoConfig(backbone="none")


def scored(way, config=PLAIN):
    return scores.score(
        [Pair(str(s), Clip(CORRUPTED[way](s)), Clip(moving_disc(s))) for s in range(2)], config
    )


def worse(result, perfect, metric):
    value, best = (each["metrics"][metric]["value"]["mean"] for each in (result, perfect))
    return value > best + 0.05 if metric in scores.LOWER_IS_BETTER else value < 0.99 * best


@pytest.fixture(scope="module")
def perfect():
    return scored("perfect")


@pytest.mark.parametrize(
    ("way", "metrics"),
    [
        ("blur", "psnr ssim background_consistency"),
        ("freeze", "dynamic_degree flow_score smoothness background_consistency photometric_consistency"),
        ("flicker", "smoothness photometric_consistency background_consistency"),
        ("shifted path", "trajectory_accuracy"),
    ],
)
def test_each_metric_falls_under_its_own_corruption(perfect, way, metrics):
    result = scored(way)
    assert [name for name in metrics.split() if not worse(result, perfect, name)] == []
    assert result["ewm_style"]["value"] < perfect["ewm_style"]["value"]


@pytest.mark.filterwarnings("error")
def test_a_frozen_clip_cannot_win_and_a_perfect_one_divides_by_nothing(perfect):
    assert perfect["ewm_style"]["value"] > 95 > 10 > (still := scored("freeze"))["ewm_style"]["value"]
    assert still["metrics"]["dynamic_degree"]["score"] == pytest.approx(0.0067, abs=1e-4)
    black = Clip(np.zeros((4, 16, 16, 3), np.uint8))
    text = json.dumps([perfect, scores.score([Pair("a", black, black)], PLAIN)], allow_nan=False)
    assert not any(name in text for name in ("FVD", "LPIPS", "EWMScore"))
    assert "judge" in perfect["metrics"]["image_quality"]["not_measured"]


def test_depth_penetration_and_a_users_own_networks():
    depth = np.linspace(1, 3, 12 * 64 * 64).reshape(12, 64, 64)
    own = {"perceptual": "synthetic_clips:colours", "features": "synthetic_clips:mean_colour"}
    config = VideoConfig(backbone="none", judges={"perspectivity": "synthetic_clips:brightness"}, **own)

    def measured(guess):
        pair = Pair(
            "a", Clip(0 * moving_disc() + 51, guess, np.linspace(-1, 2, 12)), Clip(0 * moving_disc(), depth)
        )
        return scores.score([pair, pair], config)["metrics"]

    figures = measured(7 * depth)
    expected = {"depth_error": 0, "penetration_rate": 4 / 12, "perspectivity": 0.2}
    expected |= {"perceptual_distance": 3 * 0.2**2, "frechet_distance": 3 * 51**2}
    assert {name: figures[name]["value"]["mean"] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert measured(depth[::-1])["depth_error"]["value"]["mean"] > 0.3
    assert [figures["frechet_distance"][key] for key in ("backbone", "substitute_for")] == [
        own["features"],
        None,
    ]
    with pytest.raises(RunError, match="gave 5"):
        scored("perfect", VideoConfig(backbone="none", judges={"perspectivity": "synthetic_clips:too_much"}))


def test_with_dinov2(monkeypatch):
    monkeypatch.setattr(networks, "Backbone", load := cache(Backbone))
    config = VideoConfig(size=56, lpips="none")
    try:
        load(config.backbone, config.size, False)
    except InputError as error:
        if os.environ.get("WMPLAN_NEEDS_HUB"):
            raise
        pytest.skip(str(error))
    perfect, blur, swap = (scored(way, config) for way in ("perfect", "blur", "swapped object"))
    assert worse(swap, perfect, "subject_consistency")
    assert worse(scored("freeze", config), perfect, "subject_consistency")
    assert all(
        worse(blur, perfect, name) for name in ("jepa_similarity", "perceptual_distance", "frechet_distance")
    )
    assert perfect["metrics"]["subject_consistency"]["backbone"] == "facebook/dinov2-small at 56 px"
    same, steered = (
        scores.score(
            [Pair("a", Clip(moving_disc()), Clip(moving_disc()), [Clip(moving_disc(speed=speed))])], config
        )["metrics"]
        for speed in (3, -1)
    )
    assert same["action_following"]["score"] < 1e-5 < 1e-3 < steered["action_following"]["score"]


def save(path, frames):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, frames)
    elif path.suffix == ".avi":
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, frames.shape[2:0:-1])
        for frame in frames:
            writer.write(frame[..., ::-1].copy())
        writer.release()
    elif path.suffix:
        first, *rest = map(Image.fromarray, frames)
        first.save(path, append_images=rest, save_all=True, duration=100, lossless=True)
    else:
        path.mkdir()
        for t, frame in enumerate(frames):
            Image.fromarray(frame).save(path / f"frame{t}.png")


@pytest.mark.parametrize("name", ["a.npy", "a.avi", "a.webp", "a.png", "a"])
def test_every_format_gives_the_same_frames(tmp_path, name):
    frames = moving_disc()[[0, 1, 1, 1, *range(2, 12)]]
    save(tmp_path / name, frames)
    np.testing.assert_array_equal(files.read_clip(tmp_path / name).frames, frames)


def test_bad_clips_are_named(tmp_path):
    for name in "made/a.npy", "real/a.npy", "made/b.npy", "real/c.npy":
        save(tmp_path / name, moving_disc())
    with pytest.raises(InputError, match=r"(?s)no match.*b\.npy.*c\.npy"):
        wmplan.video(tmp_path / "made", tmp_path / "real", "none", out=tmp_path / "out")
    (tmp_path / "real/b.mp4").write_text("not a video")
    np.save(tmp_path / "made/c.npy", np.array([print]))
    np.save(tmp_path / "real/a.npy", moving_disc() / 100)
    with pytest.raises(InputError, match=r"(?s)3 clip.*c\.npy.*a\.npy: its pixels.*b\.mp4"):
        wmplan.video(tmp_path / "made", tmp_path / "real", "none", out=tmp_path / "out")


def test_folders_are_scored_rated_blind_and_correlated(tmp_path):
    for shift in 0, 4, 9, 14:
        save(tmp_path / f"secret/shift{shift}.npy", moving_disc(shift=shift).repeat(2, 1).repeat(2, 2))
        save(tmp_path / f"real/shift{shift}.npy", moving_disc(frames=9))
    result = wmplan.video(tmp_path / "secret", tmp_path / "real", "none", out=tmp_path / "out", quiet=True)
    assert result["by_clip"][0]["values"]["psnr"] == 100
    assert "cut to the shorter" in result["warnings"][0]
    assert "a substitute for RAFT" in (tmp_path / "out/report.html").read_text()

    wmplan.rate(tmp_path / "secret", tmp_path / "rate.html")
    page = (tmp_path / "rate.html").read_text()
    ids = [clip["id"] for clip in result["by_clip"]]
    assert all(name in page for name in ids)
    assert "secret" not in page
    assert "shift4" not in page
    made_up = "".join(
        f"{name};{rating}\r\n" for name, rating in zip(ids, ("5", "3,5", "2", "1"), strict=True)
    )
    (tmp_path / "r.csv").write_text(f"\ufeffClip;Rating\r\n{made_up}clip-0;4\r\n", newline="")
    agreed = wmplan.agreement(tmp_path / "out", tmp_path / "r.csv")
    assert agreed["correlations"]["trajectory_accuracy"]["spearman"]["mean"] == pytest.approx(1)
    assert (agreed["clips"], agreed["rated_but_not_scored"]) == (4, 1)


def test_an_unusable_output_folder_is_refused_before_any_clip_is_read(tmp_path, monkeypatch):
    save(tmp_path / "clips/a.npy", moving_disc())
    (tmp_path / "file").touch()
    monkeypatch.delattr(files, "read_clip")
    with pytest.raises(InputError, match="--out"):
        wmplan.video(tmp_path / "clips", tmp_path / "clips", "none", out=tmp_path / "file/out")
    with pytest.raises(InputError, match="--out"):
        wmplan.rate(tmp_path / "clips", tmp_path / "file/rate.html")


@pytest.mark.parametrize("name", ["video.json", "clips.csv", "report.html"])
def test_a_file_of_the_users_is_refused_before_any_clip_is_read(tmp_path, monkeypatch, name):
    save(tmp_path / "clips/a.npy", moving_disc())
    (tmp_path / name).write_text("mine")
    monkeypatch.delattr(files, "read_clip")
    with pytest.raises(InputError, match=f"{name} was not written by wmplan"):
        wmplan.video(tmp_path / "clips", tmp_path / "clips", "none", out=tmp_path)
    with pytest.raises(InputError, match=f"{name} was not written by wmplan"):
        wmplan.rate(tmp_path / "clips", tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_earlier_scores_and_pages_are_kept_even_beside_the_clips(tmp_path):
    written = []
    for seed in range(2):
        save(tmp_path / "a.npy", moving_disc(seed, frames=3))
        wmplan.video(tmp_path, tmp_path, "none", out=tmp_path, quiet=True)
        wmplan.rate(tmp_path, tmp_path / "rate.html")
        written.append(
            {name: (tmp_path / name).read_text() for name in ("video.json", "clips.csv", "rate.html")}
        )
    assert {path.name: path.read_text() for path in tmp_path.glob("earlier/*/*")} == written[0]


def test_the_axis_keeps_its_earlier_clips_and_leaves_the_users(tmp_path):
    def save_clips(index):
        clip = Clip(moving_disc(frames=3))
        imagined._make_room(RunFolder(tmp_path), [SimpleNamespace(index=index)])
        list(imagined._saved([Pair(f"episode-{index}", clip, clip)], RunFolder(tmp_path)))

    save_clips(0)
    (own := tmp_path / "clips/generated/episode-7.npz").write_text("mine")
    save_clips(1)
    assert list(files.clips_in(tmp_path / "clips/generated")) == ["episode-1", "episode-7"]
    assert list(files.clips_in(tmp_path / "earlier/1/clips/generated")) == ["episode-0"]
    with pytest.raises(InputError, match=r"episode-7\.npz was not written by wmplan"):
        save_clips(7)
    assert own.read_text() == "mine"


def test_without_the_extra_only_scoring_is_refused():
    code = """
import sys
sys.modules.update(cv2=None, pandas=None)
import pytest, wmplan
import wmplan.evaluation.video.axis, wmplan.launch.run, wmplan.launch.study.report
for name in "video", "rate", "agreement":
    with pytest.raises(wmplan.InputError, match=r"wmplan.video."):
        getattr(wmplan, name)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("kind", "options", "of_clips", "size"),
    [
        ("VJEPA2", {"crop_size": 64, "pred_hidden_size": 24, "pred_num_hidden_layers": 1}, True, 64),
        ("VideoMAE", {"image_size": 48, "intermediate_size": 8}, True, 48),
        ("Dinov2", {"image_size": 64, "patch_size": 16}, False, 32),  # it interpolates its positions
    ],
)
def test_a_backbone_of_one_size_gets_frames_of_that_size(tmp_path, kind, options, of_clips, size):
    import torch
    import transformers

    tiny = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.AutoModel.from_config(getattr(transformers, f"{kind}Config")(**tiny, **options))
    model.eval().save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    backbone = Backbone(str(tmp_path), 32, of_clips)
    assert backbone.name == f"{tmp_path} at {size} px"

    frames = np.random.default_rng(0).integers(0, 256, (16, size, size, 3), np.uint8)
    pixels = torch.tensor((frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    pixels = pixels.permute(0, 3, 1, 2)
    tokens = model(pixels[None] if of_clips else pixels).last_hidden_state.detach().numpy()
    found = backbone.clip(frames) if of_clips else backbone.embeddings(frames)
    np.testing.assert_allclose(found, tokens[0].mean(0) if of_clips else tokens[:, 0], atol=1e-4)

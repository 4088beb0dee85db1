"""Frames are compared at equal times, whatever the two files' rates and delays."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app
from wmplan.evaluation.video.clip import Pair, aligned
from wmplan.evaluation.video.files import read_clip
from wmplan.evaluation.video.synchronise import Rates, synchronised


def fading(seconds):
    """A grey that rises by 240 levels a second, so that a frame tells its time."""
    levels = np.rint(240 * np.asarray(seconds)).astype(np.uint8)
    return np.tile(levels[:, None, None, None], (1, 16, 16, 3))


def save(path, frames, delays):
    """`delays` are in ms: one for all frames, or for an animation one for each."""
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, frames)
    elif path.suffix in (".mkv", ".avi", ".mp4"):
        codec = cv2.VideoWriter.fourcc(*("mp4v" if path.suffix == ".mp4" else "FFV1"))
        writer = cv2.VideoWriter(str(path), codec, 1000 / delays, (16, 16))
        for frame in frames:
            writer.write(frame)
        writer.release()
    else:
        first, *rest = map(Image.fromarray, frames)
        first.save(path, append_images=rest, save_all=True, duration=delays, lossless=True)
    return path


def filmed(path, rate, count=None):
    """One second of the fade, or its first `count` frames."""
    return save(path, fading(np.arange(count or rate) / rate), 1000 / rate)


def compared(generated, reference, *rates):
    """The grey levels of the frames that are scored against each other."""
    pair = aligned(synchronised(Pair("a", read_clip(generated), read_clip(reference)), Rates(*rates)).pair)
    return [clip.frames[:, 0, 0, 0].tolist() for clip in (pair.generated, pair.reference)]


@pytest.mark.parametrize("real", [".mkv", ".gif", ".webp"])
@pytest.mark.parametrize("own", [".avi", ".gif", ".webp", ".png"])
@pytest.mark.parametrize(("own_rate", "real_rate"), [(16, 32), (32, 16)])
def test_one_motion_at_two_rates_is_compared_at_equal_times(tmp_path, own, real, own_rate, real_rate):
    found = compared(filmed(tmp_path / f"a{own}", own_rate), filmed(tmp_path / f"b{real}", real_rate))
    assert found == [list(range(0, 240, 15))] * 2


def test_only_moments_that_both_clips_show_are_compared(tmp_path):
    found = compared(filmed(tmp_path / "a.mkv", 24), filmed(tmp_path / "b.avi", 30))
    assert found == [[0, 40, 80, 120, 160, 200]] * 2


def test_a_lossy_video_states_its_rate_too(tmp_path):
    own, real = compared(filmed(tmp_path / "a.mp4", 32), filmed(tmp_path / "b.mp4", 16))
    assert own == pytest.approx(real, abs=4)


@pytest.mark.parametrize(
    ("own", "real", "message"),
    [
        (("a.mp4", 16, 16), ("b.mp4", 32, 16), "16 frames a second and the reference 32, yet"),
        (("a.mkv", 24), ("b.mkv", 25), "too few of the same moments"),
        (("a.mkv", 4), ("b.mkv", 32, 12), "too few of the same moments"),
        (("a.gif", 30), ("b.mkv", 24), "GIF rounds"),
        (("a.npy", 16), ("b.npy", 32), "at two frame rates"),
        (("a.mkv", 32), ("b.npy", 16), "at two frame rates"),
        (("a.gif", 16), ("b.npy", 32), "at two frame rates"),
    ],
)
def test_unclear_times_are_refused(tmp_path, own, real, message):
    paths = [filmed(tmp_path / name, *rest) for name, *rest in (own, real)]
    with pytest.raises(wmplan.InputError, match=f"{message}.*--generated-fps"):
        compared(*paths)


@pytest.mark.parametrize(
    ("own", "real"), [("a.npy", "b.npy"), ("a.gif", "b.mkv"), ("a.gif", "b.npy"), ("a.webp", "b.gif")]
)
def test_a_shorter_clip_at_the_same_rate_is_compared_with_the_start(tmp_path, own, real):
    found = compared(filmed(tmp_path / own, 24, count=12), filmed(tmp_path / real, 24))
    assert found == [list(range(0, 120, 10))] * 2


def test_given_rates_overrule_the_files(tmp_path):
    frames = fading(np.arange(12) / 12)
    paths = save(tmp_path / "a.mkv", frames, 125), save(tmp_path / "b.mkv", frames, 40)
    assert compared(*paths, 25, 25) == [list(range(0, 240, 20))] * 2
    paths = filmed(tmp_path / "a.npy", 16), filmed(tmp_path / "b.npy", 32)
    assert compared(*paths, 16, 32) == [list(range(0, 240, 15))] * 2
    with pytest.raises(wmplan.InputError, match="Give both"):
        compared(*paths, 16, None)


ODD_DELAYS = [
    [100] * 11 + [10],
    [100] * 11 + [3000],
    [20, 10, 20] * 4,
    [100, 100, 10] * 4,
    [70, 250, 0, 130] * 3,
    [0] * 12,
]


@pytest.mark.parametrize("real", ["b.npy", "b.mkv", "b.gif"])
@pytest.mark.parametrize("own", ["a.gif", "a.webp"])
@pytest.mark.parametrize("delays", ODD_DELAYS)
def test_an_exact_copy_is_exact_whatever_its_delays(tmp_path, delays, own, real):
    paths = save(tmp_path / own, fading(np.arange(12) / 12), delays), filmed(tmp_path / real, 12)
    assert compared(*paths) == compared(*paths[::-1]) == [list(range(0, 240, 20))] * 2


@pytest.mark.parametrize("delays", ODD_DELAYS)
def test_an_inexact_animation_meets_an_array_of_its_length_frame_by_frame(tmp_path, delays):
    own = save(tmp_path / "a.gif", fading(np.arange(12) / 12) + 1, delays)
    assert compared(own, filmed(tmp_path / "b.npy", 12)) == [list(range(1, 240, 20)), list(range(0, 240, 20))]


@pytest.mark.parametrize("delays", [[100] * 12, [10] * 12, [20, 10, 20] * 4, [100] * 11 + [10]])
def test_merged_frames_are_restored(tmp_path, delays):
    frames = fading(np.array([0, 1, 2, 3, 3, 3, 4, 5, 6, 6, 7, 8]) / 12)
    found = compared(save(tmp_path / "a.gif", frames, delays), save(tmp_path / "b.npy", frames, None))
    assert found == [frames[:, 0, 0, 0].tolist()] * 2


def test_a_freeze_is_not_taken_for_a_copy(tmp_path):
    early = save(tmp_path / "a.gif", fading(np.array([0, 1, 1, 1, 2, 3]) / 12), 100)
    late = save(tmp_path / "b.gif", fading(np.array([0, 1, 2, 3, 3, 3]) / 12), 100)
    assert compared(early, late) == [[0, 20, 20, 20, 40, 60], [0, 20, 40, 60, 60, 60]]


def test_uneven_times_must_agree(tmp_path):
    frames = fading(np.arange(6) / 12)
    own = save(tmp_path / "a.webp", frames + 1, [70, 250, 130] * 2)
    assert len(compared(own, save(tmp_path / "b.gif", frames, [70, 250, 130] * 2))[0]) == 6
    with pytest.raises(wmplan.InputError, match="uneven times"):
        compared(own, save(tmp_path / "b.mkv", frames, 100))


def test_the_command_refuses_before_scoring_and_takes_the_rates(tmp_path):
    filmed(tmp_path / "own/a.mkv", 16)
    filmed(tmp_path / "real/a.mkv", 32, count=16)
    with pytest.raises(wmplan.InputError, match=r"(?s)cannot be compared at equal times.*a\.mkv"):
        wmplan.video(tmp_path / "own", tmp_path / "real", "none", out=tmp_path / "out")
    command = f"video {tmp_path}/own {tmp_path}/real --backbone none --out {tmp_path}/out --json"
    output = CliRunner().invoke(app, f"{command} --generated-fps 16 --reference-fps 32".split()).stdout
    result = json.loads(output)
    assert result["metrics"]["psnr"]["value"]["mean"] == 100
    assert "differ in frame rate" in result["warnings"][0]

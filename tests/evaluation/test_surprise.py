"""Violation pairs as video files."""

import json
from hashlib import sha256
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app
from wmplan.evaluation.plausibility.videos import export, vjepa
from wmplan.evaluation.plausibility.videos.index import read_index
from wmplan.evaluation.video.files import read_clip

TYPES = ["1_Possible", "1_Impossible", "2_Possible", "2_Impossible"]


@pytest.fixture
def intphys(tmp_path):
    """Two scenes in IntPhys 2's layout. An impossible clip flashes."""
    (videos := tmp_path / "Main/Videos").mkdir(parents=True)
    rows = []
    for i in range(8):
        frames = np.full((80, 32, 32, 3), 10 * i, np.uint8)
        frames[40:50] += np.uint8(100 * (i % 2))
        export._write_video(videos / f"v{i}.mp4", frames)
        rows.append([i // 4, f"v{i}", f"Videos/v{i}.mp4", ["solidity", "<b>x"][i // 4], TYPES[i % 4], "Easy"])
    columns = ["SceneIndex", "name", "file_name", "condition", "type", "Difficulty"]
    pd.DataFrame(rows[::-1], columns=columns).to_csv(tmp_path / "Main/metadata.csv", index=False)
    return tmp_path / "Main"


def from_text(folder, text):
    (folder / "scores.csv").write_text(text, encoding="utf-8")
    return wmplan.surprise(folder, folder / "scores.csv", out=folder / "out")


def test_a_csv_gives_the_known_answer(intphys):
    values = [1, 2, 10, 11, 100, 101, 5, 5]
    result = from_text(
        intphys, "\ufeffName;Surprise\r\n" + "".join(f"v{i}.mp4;{x}\r\n" for i, x in enumerate(values))
    )
    assert (result["all"]["pairwise_acc"], result["all"]["scenes"]) == (0.875, 2)
    assert result["all"]["abs_auroc"] == wmplan.metrics.voe_scores(values[::2], values[1::2])["abs_auroc"]
    assert result["groups"]["condition"]["solidity"]["abs_auroc"] == 0.75
    assert not result["warnings"]
    assert "<b>x" not in (intphys / "out/report.html").read_text()
    partial = from_text(intphys, "file_name,plausibility\nVideos/v0.mp4,1\nVideos/v1.mp4,0\nv2,3\n")
    assert partial["all"]["pairwise_acc"] == 1
    assert "Only 1 of the 4" in partial["warnings"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,surprise\nv0,1\nv9,2\n", "line 3: name is 'v9'"),
        ("name,surprise\nv0,1\nv0,2\n", "named once"),
        ("name,surprise\nv0,nan\nv1,2\n", "finite"),
        ("name,score\nv0,1\nv1,2\n", "no column 'surprise' or 'plausibility'"),
        ("name,surprise\nv0,1\nv2,2\n", "no pair"),
    ],
)
def test_a_bad_csv_is_refused(intphys, text, message):
    with pytest.raises(wmplan.InputError, match=message):
        from_text(intphys, text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("Videos/v3", "../v3", "inside the folder"), ("2_Possible", "2_Impossible", "0 possible and 2")],
)
def test_a_bad_index_is_refused(intphys, old, new, message):
    (intphys / "metadata.csv").write_text((intphys / "metadata.csv").read_text().replace(old, new))
    with pytest.raises(wmplan.InputError, match=message):
        wmplan.surprise(intphys, scorer="difference", out=intphys / "out")
    with pytest.raises(wmplan.InputError, match=r"Name one split: .*Main"):
        wmplan.surprise(intphys.parent, scorer="difference")


TWO_CAMERAS = ["0,a,Possible,near", "0,b,Possible,far", "0,c,Impossible,Far", "0,d,Impossible,near"]


def write_index(folder, rows, column="Camera"):
    (folder / "metadata.csv").write_text("\n".join([f"SceneIndex,name,type,{column}", *rows]))


@pytest.mark.parametrize("column", ["Camera", "take"])
def test_twins_are_found_in_any_order_of_rows(tmp_path, column):
    for rows in permutations(TWO_CAMERAS):
        write_index(tmp_path, rows, column)
        pairs = read_index(tmp_path).pairs
        assert [pair.possible.name + pair.impossible.name for pair in pairs] == ["bc", "ad"]


def test_a_camera_that_surprises_more_does_not_lower_the_accuracy(tmp_path):
    write_index(tmp_path, TWO_CAMERAS)
    assert from_text(tmp_path, "name,surprise\na,10\nd,11\nb,1\nc,2\n")["all"]["pairwise_acc"] == 1


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([row.rpartition(",")[0] + ",x" for row in TWO_CAMERAS], "camera", "which belong together"),
        ([f"{row},{i % 2}" for i, row in enumerate(TWO_CAMERAS)], "camera,take", "which belong together"),
        (["0,a,Possible,near", "0,b,Impossible,far"], "camera", "must have one camera"),
    ],
)
def test_an_unclear_pairing_is_refused(tmp_path, rows, columns, message):
    write_index(tmp_path, rows, columns)
    with pytest.raises(wmplan.InputError, match=message):
        read_index(tmp_path)


def test_a_function_gets_every_tenth_frame_of_intphys_and_its_csv_reads_back(intphys):
    def flash(frames):
        assert frames.shape == (8, 32, 32, 3)
        return np.abs(np.diff(frames.mean((1, 2, 3))))

    result = wmplan.surprise(intphys, scorer=flash, out=intphys / "a", quiet=True)
    assert result["all"]["abs_auroc"] == result["all"]["frame_difference"]["abs_auroc"] == 1
    assert (
        wmplan.surprise(intphys, intphys / "a/surprise.csv", out=intphys / "b")["groups"] == result["groups"]
    )


@pytest.mark.parametrize("name", ["surprise.json", "surprise.csv", "report.html"])
def test_a_file_of_the_users_is_refused_before_any_clip_is_scored(intphys, name):
    (intphys / name).write_text("mine")
    with pytest.raises(wmplan.InputError, match=f"{name} was not written by wmplan"):
        wmplan.surprise(intphys, scorer=lambda frames: pytest.fail("scored"), out=intphys)
    assert (intphys / name).read_text() == "mine"


def test_an_earlier_result_is_kept_and_a_csv_that_is_read_stays_in_place(intphys):
    out = intphys / "out"
    wmplan.surprise(intphys, scorer="difference", out=out, quiet=True)
    first = {name: (out / name).read_bytes() for name in ("surprise.json", "surprise.csv")}
    wmplan.surprise(intphys, scorer="difference", frame_step=5, out=out, quiet=True)
    assert {name: (out / "earlier/1" / name).read_bytes() for name in first} == first
    wmplan.surprise(intphys, out / "surprise.csv", out=out)
    assert (out / "surprise.csv").is_file()
    assert "every 5th frame" in (out / "earlier/2/surprise.json").read_text()


@pytest.fixture
def tiny_vjepa(monkeypatch):
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "crop_size": 32}
    torch.manual_seed(0)
    config = transformers.VJEPA2Config(**sizes, pred_hidden_size=72, pred_num_hidden_layers=1)
    model = transformers.AutoModel.from_config(config)
    monkeypatch.setattr(vjepa, "pretrained", lambda name: model)
    return model


def test_the_predictor_of_vjepa_never_sees_the_future(tiny_vjepa):
    predicted = []
    tiny_vjepa.predictor.register_forward_hook(
        lambda _, __, output: predicted.append(output.last_hidden_state)
    )
    frames = np.random.default_rng(0).integers(0, 256, (11, 48, 64, 3), np.uint8)
    scorer = vjepa.Vjepa("tiny", window=8, context=4, stride=2)
    errors, changed = scorer(frames), scorer(np.concatenate([frames[:8], 255 - frames[8:]]))
    assert (errors != changed).tolist() == [False, False, True, True]
    assert all(torch.equal(a, b) for a, b in zip(predicted[:4], predicted[4:], strict=True))


def test_a_job_that_is_cut_short_resumes(intphys, tiny_vjepa):
    calls = []
    options = {"scorer": "vjepa2", "window": 8, "context": 4, "out": intphys / "out", "quiet": True}
    tiny_vjepa.predictor.register_forward_hook(lambda *_: calls.append(1))
    assert wmplan.surprise(intphys, minutes=1e-9, **options)["all"]["pairs"] == 1
    assert wmplan.surprise(intphys, **options)["all"]["pairs"] == 4
    assert len(calls) == 8 * 2  # each clip once, from contexts of 2 and 4 frames


def test_vjepa_predicts_with_mask_token_0(tiny_vjepa):
    embeddings = tiny_vjepa.predictor.embeddings
    trained = torch.randn(72)
    embeddings.mask_tokens.data[0] = trained
    used = []
    embeddings.register_forward_hook(lambda _, __, output: used.append(output[0][0, -1]))
    vjepa.Vjepa("tiny", window=4, context=2, stride=2)(np.zeros((4, 32, 32, 3), np.uint8))
    torch.testing.assert_close(used, [trained])


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (52, [(2, 46), (4, 44), (6, 42), (8, 40), (10, 38), (12, 36), (12, 36), (12, 36)]),
        (8, [(2, 6), (4, 4), (6, 2)]),
    ],
)
def test_vjepa_has_windows_of_48_and_predicts_the_early_frames_too(tmp_path, tiny_vjepa, frames, expected):
    for name in "ab":
        np.save(tmp_path / name, np.zeros((frames, 32, 32, 3), np.uint8))
    (tmp_path / "metadata.csv").write_text("SceneIndex,file_name,type\n0,a.npy,Possible\n0,b.npy,Impossible")
    seen_and_predicted = []

    def record(_, arguments):  # a frame is two tokens
        seen_and_predicted.append(tuple(masks[0].shape[1] // 2 for masks in arguments[1:]))

    tiny_vjepa.predictor.register_forward_pre_hook(record)
    wmplan.surprise(tmp_path, scorer="vjepa2", frame_step=1, out=tmp_path / "out", quiet=True)
    assert seen_and_predicted == expected


def test_the_fingerprint_of_vjepa_follows_its_settings_and_weights(tiny_vjepa):
    def fingerprint(window=8, context=4, stride=2):
        return vjepa.Vjepa("tiny", window, context, stride).fingerprint()

    first = fingerprint()
    assert fingerprint() == first
    assert first not in [fingerprint(window=10), fingerprint(context=2), fingerprint(stride=4)]
    tiny_vjepa.predictor.proj.bias.data += 1
    assert fingerprint() != first


def test_scores_that_were_cached_under_the_scorers_name_are_not_used(intphys, tiny_vjepa):
    name = f"{vjepa.DEFAULT} at 32 px, 4 of 8 frames as context, stride 2"
    digests = [sha256(path.read_bytes()).hexdigest() for path in (intphys / "Videos").iterdir()]
    lines = [{"format": 1, "key": f"{name}, 10, {digest}", "values": [99, 99, 0]} for digest in digests]
    (intphys / "out").mkdir()
    (intphys / "out/surprise.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    wmplan.surprise(intphys, scorer="vjepa2", window=8, context=4, out=intphys / "out", quiet=True)
    assert pd.read_csv(intphys / "out/surprise.csv")["surprise"].max() < 99


def test_exported_twins_are_identical_up_to_their_event(tmp_path, opengl):
    command = f"pairs --out {tmp_path}/clips --pairs 2 --size 64 --kinds shape --json"
    assert json.loads(CliRunner().invoke(app, command.split()).stdout)["pairs"] == {"shape": 2}
    index = pd.read_csv(tmp_path / "clips/metadata.csv")
    assert index["type"].tolist() == TYPES
    assert index["SceneIndex"].nunique() == 1
    possible, impossible = (read_clip(tmp_path / "clips" / file).frames for file in index["file_name"][:2])
    differs = (possible != impossible).any((1, 2, 3))
    assert differs.argmax() == index["event_frame"][0] == 10
    assert possible.shape == (20, 64, 64, 3)
    command = f"surprise {tmp_path}/clips --scorer difference --out {tmp_path}/out"
    assert "pair accuracy" in CliRunner().invoke(app, command.split()).stdout

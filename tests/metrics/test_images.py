import numpy as np
import pytest

from wmplan import metrics

NOISE = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 16, 3), np.uint8)


def flat(level):
    return np.full((16, 16, 3), level, np.uint8)


def test_psnr_of_known_errors():
    found = metrics.psnr([flat(0), flat(0), flat(9)], [flat(255), flat(51), flat(10)])
    assert found == pytest.approx([0, 13.9794, 48.1308], abs=1e-4)


def test_identical_images_reach_the_caps():
    assert metrics.psnr(NOISE, NOISE) == pytest.approx(np.full((2, 3), 100))
    assert metrics.ssim(NOISE, NOISE) == pytest.approx(np.ones((2, 3)))


def test_ssim_of_one_window_matches_the_formula():
    x = NOISE[0, 0, :11, :11, 0].astype(float)
    y = NOISE[0, 1, :11, :11, 0] / 2
    y += x / 3
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    weights = np.outer(bell, bell).ravel()
    mx, my = np.average([x.ravel(), y.ravel()], 1, weights)
    (vx, both), (_, vy) = np.cov(x.ravel(), y.ravel(), aweights=weights, bias=True)
    c1, c2 = 2.55**2, 7.65**2
    expected = (2 * mx * my + c1) * (2 * both + c2) / ((mx**2 + my**2 + c1) * (vx + vy + c2))
    assert metrics.ssim(x[..., None], y[..., None]) == pytest.approx(expected)


@pytest.mark.parametrize("score", [metrics.psnr, metrics.ssim])
@pytest.mark.parametrize(
    ("truth", "predicted"), [(flat(0), flat(0)[:12]), (flat(0)[0], flat(0)[0]), (flat(0), flat(0) * np.nan)]
)
def test_what_is_not_a_pair_of_images_is_refused(score, truth, predicted):
    with pytest.raises(ValueError, match=r"shape|finite"):
        score(truth, predicted)


def test_ssim_needs_room_for_its_window():
    with pytest.raises(ValueError, match="at least 11 x 11"):
        metrics.ssim(flat(0)[:8], flat(0)[:8])


@pytest.mark.parametrize("score", [metrics.psnr, metrics.ssim])
def test_floats_up_to_1_score_as_bytes_do_or_are_refused(score):
    a, b = NOISE
    assert score(a / 255, b / 255, data_range=1) == pytest.approx(score(a, b))
    assert score(a.astype(np.float32), b.astype(np.float32)) == pytest.approx(score(a, b))
    for unclear in (a / 255, b / 255), (a, b / 255), (a / 255, b / 240), (a / 127.5 - 1, b), (a > 99, b > 99):
        with pytest.raises(ValueError, match="data_range=1"):
            score(*unclear)
    with pytest.raises(ValueError, match="beyond the range 1"):
        score(a, b / 255, data_range=1)
    with pytest.raises(ValueError, match="beyond the range 255"):
        score(a * np.uint16(257), b * np.uint16(257))


def test_dark_floats_on_the_scale_of_bytes():
    black = flat(0).astype(float)
    assert metrics.psnr(black, black) == 100
    assert metrics.psnr(black, black + 1, data_range=255) == pytest.approx(48.1308, abs=1e-4)

"""Clips whose content is known, and ways to corrupt them."""

import numpy as np
from scipy import ndimage

RED, GREEN = (220, 40, 40), (40, 200, 60)


def moving_disc(seed=0, colour=RED, square=False, shift=0.0, frames=12, size=64, speed=3.0):
    """A striped disc that crosses a still, textured floor."""
    rng = np.random.default_rng(seed)
    floor = 128 + ndimage.gaussian_filter(rng.normal(0, 100, (size, size)), 1.5)[..., None].repeat(3, -1)
    y, x = np.mgrid[:size, :size]
    start = rng.uniform([13, 20], [16, 30])
    clip = []
    for t in range(frames):
        dx, dy = x - start[0] - speed * t, y - start[1] - shift - 0.5 * t
        inside = (np.maximum(abs(dx), abs(dy)) if square else np.hypot(dx, dy)) < 10
        shade = 1 + 0.08 * np.sin(dx) * np.sin(dy)
        clip.append(np.where(inside[..., None], shade[..., None] * colour, floor))
    return np.clip(clip, 0, 255).astype(np.uint8)


def blurred(frames):
    return ndimage.gaussian_filter(frames, (0, 3, 3, 0))


def frozen(frames):
    return frames[:1].repeat(len(frames), 0)


def flickering(frames):
    """Every other frame is darker and noisy."""
    corrupted = frames.astype(float)
    corrupted[1::2] = 0.7 * corrupted[1::2] + np.random.default_rng(0).normal(0, 25, corrupted[1::2].shape)
    return corrupted.clip(0, 255).astype(np.uint8)


def swapped(seed):
    """Half way through, the red disc becomes a green square."""
    return np.concatenate([moving_disc(seed)[:6], moving_disc(seed, GREEN, square=True)[6:]])


def brightness(generated, reference):
    return generated.mean() / 255


def too_much(generated, reference):
    return 5


def colours(frames):
    return [frames / 255]


def mean_colour(frames):
    return frames.mean((0, 1, 2))

"""A simulated motor whose bearing wears out: the built-in log of `wmplan monitor`. A row is a second."""

import numpy as np
from jaxtyping import Float
from scipy.signal import lfilter

CHANNELS = ("bearing_temperature", "current", "speed", "vibration_1x", "vibration_2x", "vibration_high")
NOISE = np.array([0.05, 0.08, 3.0, 0.03, 0.02, 0.02])  # of each sensor, in its own unit
FAULTY_WEAR = 0.5  # at which the bearing counts as faulty


def loads(rng: np.random.Generator, rows: int) -> Float[np.ndarray, " rows"]:
    """Shares of the rated load, each held for half a minute on average."""
    return rng.uniform(0.2, 1.0, rows)[np.maximum.accumulate(np.arange(rows) * (rng.random(rows) < 1 / 30))]


def wear(rows: int, begins: int, faulty: int) -> Float[np.ndarray, " rows"]:
    """Zero until the row `begins`, and then growing quadratically."""
    return FAULTY_WEAR * np.maximum((np.arange(rows) - begins) / (faulty - begins), 0) ** 2


def first_order_lag(target: np.ndarray, rows: float) -> np.ndarray:
    return target[0] + lfilter([1 / rows], [1, 1 / rows - 1], target - target[0])


def simulate(load: Float[np.ndarray, " rows"], worn: np.ndarray | float = 0.0) -> Float[np.ndarray, "rows c"]:
    """What perfect sensors would read: °C, A, rpm, and mm/s at once and twice the speed and far above it."""
    torque = first_order_lag(load + 0.02 * worn, 2)
    speed = first_order_lag(1500 - 90 * torque, 4)
    heat = first_order_lag(35 + 20 * torque**2 + 8 * worn, 40)
    vibration = (speed / 1500) ** 2 * (0.8 + 1.2 * torque)
    spectrum = vibration * (1 + 0.1 * worn), 0.45 * vibration, 0.2 * vibration + 0.5 * worn
    return np.stack([heat, np.hypot(3, 11 * torque), speed, *spectrum], 1)


def with_sensor_noise(rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    return truth + NOISE * rng.standard_normal(truth.shape)

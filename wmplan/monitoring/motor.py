"""A simulated motor whose bearing wears out: the built-in log of `wmplan monitor`. A row is a second."""

import numpy as np
from jaxtyping import Float

from wmplan.monitoring.series import moving_average, segment_starts

CHANNELS = ("bearing_temperature", "current", "speed", "vibration_1x", "vibration_2x", "vibration_high")
HEAT = 0  # the place of the temperature in CHANNELS
BANDS = slice(3, 6)  # and of the vibrations
NOISE = np.array([0.05, 0.08, 3.0, 0.03, 0.02, 0.02])  # of each sensor, in its own unit
FAULTY_WEAR = 0.5  # at which the bearing counts as faulty


def held(rng: np.random.Generator, values: np.ndarray, rows: float) -> np.ndarray:
    """Keeps each value for that many rows on average."""
    return values[segment_starts(rng.random(len(values)) < 1 / rows)]


def loads(rng: np.random.Generator, rows: int) -> Float[np.ndarray, " rows"]:
    """Shares of the rated load, each held for half a minute on average."""
    return held(rng, rng.uniform(0.2, 1.0, rows), 30)


def wear(rows: int, begins: int, faulty: int) -> Float[np.ndarray, " rows"]:
    """Zero until the row `begins`, and then growing quadratically."""
    return FAULTY_WEAR * np.maximum((np.arange(rows) - begins) / (faulty - begins), 0) ** 2


def first_order_lag(target: np.ndarray, rows: float) -> np.ndarray:
    return moving_average(target, 1 / rows, target[0])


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

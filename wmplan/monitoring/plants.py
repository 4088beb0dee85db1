"""Simulated logs whose faults stay within each channel's healthy range, so that only a model can see them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from wmplan.monitoring.motor import first_order_lag, held

STEP = 300  # seconds between two rows
PER_DAY = 86_400 // STEP
ROWS = 63 * PER_DAY
TRAIN_ROWS = 21 * PER_DAY
FAULTS = 12
START = np.datetime64("2024-01-01T00:00:00")  # a Monday

Columns = dict[str, Float[np.ndarray, " rows"]]


class Plant(NamedTuple):
    # From a generator and which rows are faulty, to the log's columns.
    simulate: Callable[[np.random.Generator, Bool[np.ndarray, " rows"]], Columns]
    actions: str = ""


def faults(rng: np.random.Generator) -> Bool[np.ndarray, " rows"]:
    """Events of 2 to 8 hours, one in each of `FAULTS` equal spans after the training rows."""
    faulty = np.zeros(ROWS, bool)
    span = (ROWS - TRAIN_ROWS) // FAULTS
    offsets = rng.integers(PER_DAY // 2, span - PER_DAY // 2, FAULTS)
    for start in TRAIN_ROWS + span * np.arange(FAULTS) + offsets:
        faulty[start : start + rng.integers(PER_DAY // 12, PER_DAY // 3)] = True
    return faulty


def _wander(rng: np.random.Generator, rows: float) -> np.ndarray:
    """Noise of unit variance that stays correlated for about that many rows."""
    return first_order_lag(np.r_[0, rng.standard_normal(ROWS - 1)], rows) * np.sqrt(2 * rows - 1)


def _inwards(values: np.ndarray, faulty: np.ndarray, size: float) -> np.ndarray:
    """An offset in each fault, towards the middle of the range as seen from the fault's mean."""
    event = np.cumsum(np.diff(faulty, prepend=False) & faulty) * faulty
    means = np.bincount(event, values) / np.bincount(event)
    return values + faulty * size * np.where(means > (values.min() + values.max()) / 2, -1, 1)[event]


def _office(rng: np.random.Generator, faulty: np.ndarray) -> Columns:
    """Power follows the working hours, and the room's temperature the sun. A fault shifts the power."""
    day, hour = np.divmod(np.arange(ROWS) * 24 / PER_DAY, 24)
    opens, closes = rng.uniform(6, 9), rng.uniform(16, 20)
    occupied = first_order_lag(1.0 * ((day % 7 < 5) & (opens <= hour) & (hour < closes)), 4)
    sun = np.sin((hour - rng.uniform(7, 10)) * np.pi / 12)
    power = _inwards(30 + 60 * occupied + 8 * sun, faulty, 14)
    return {
        "power": power + _wander(rng, 6) + rng.normal(0, 1.5, ROWS),
        "room_temperature": 21 + 1.5 * sun + 0.3 * _wander(rng, 300) + rng.normal(0, 0.05, ROWS),
    }


def _compressor(rng: np.random.Generator, faulty: np.ndarray) -> Columns:
    """The load is a logged command, and the outlet heats slowly with its square. A fault shifts that heat."""
    load = held(rng, rng.uniform(0.2, 1, ROWS), 25)
    heat = _inwards(first_order_lag(40 + 45 * load**2, rng.uniform(4, 20)), faulty, 3)
    return {
        "load": load,
        "outlet_temperature": heat + 0.2 * _wander(rng, 20) + rng.normal(0, 0.3, ROWS),
        "current": np.hypot(8, 30 * load) + rng.normal(0, 0.4, ROWS),
    }


def _mixer(rng: np.random.Generator, faulty: np.ndarray) -> Columns:
    """It switches among three modes that are not logged. A fault shifts the pressure."""
    mode = held(rng, rng.integers(3, size=ROWS), 50)
    speed, flow, pressure = np.array([[300, 900, 1400], [12, 30, 21], [2.0, 3.2, 5.0]])[:, mode]
    return {
        "speed": speed + rng.normal(0, 10, ROWS),
        "flow": first_order_lag(flow, 3) + rng.normal(0, 0.4, ROWS),
        "pressure": _inwards(first_order_lag(pressure, 2), faulty, 0.4) + rng.normal(0, 0.05, ROWS),
    }


def _pipe(rng: np.random.Generator, faulty: np.ndarray) -> Columns:
    """A demand that is not logged sets the flow, and the loss of pressure grows with its square.

    In a fault, the loss belongs to another flow.
    """
    flow = 50 + 25 * np.tanh(_wander(rng, rng.uniform(30, 100)))
    return {
        "flow": flow + rng.normal(0, 0.5, ROWS),
        "pressure_loss": (_inwards(flow, faulty, 4) / 50) ** 2 + rng.normal(0, 0.02, ROWS),
        "water_temperature": 12 + 0.5 * _wander(rng, 500) + rng.normal(0, 0.05, ROWS),
    }


PLANTS = {
    "cycles": Plant(_office),
    "load": Plant(_compressor, "load"),
    "modes": Plant(_mixer),
    "relation": Plant(_pipe),
}

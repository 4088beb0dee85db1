"""From the model's misses to alarms. docs/monitor.md gives the reasons for the rule."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.chunks import scan_in_chunks
from wmplan.monitoring.series import trailing_sum

WINDOW = 10  # rows that are summed
LIMIT = 5.0  # standard deviations of the sum
RELEASE = 1 / 3  # of the limit: an alarm holds until its sum falls under this
MULTIPLES = (0.5, 0.7, 1.0, 1.5, 2.0, 3.0)  # of any detector's threshold, for the curve of lead time
USUAL = MULTIPLES.index(1.0)
_SKEW = 1.5  # on the limit for sums of sizes, whose upper tail is long
_CLIP = 4.0  # a single spike is no change in the noise


class Calibration(NamedTuple):
    """From the training rows. The sums are of each channel's misses, and then of their sizes."""

    spread: Float[np.ndarray, " c"]  # of a miss
    size: Float[np.ndarray, " c"]  # the mean size of one, in spreads
    limits: Float[np.ndarray, " sums"]
    rate: Float[np.ndarray, ""]  # at which the reference follows the sums while there is no alarm


class Alarms(NamedTuple):
    score: Any  # [n]; an alarm starts above 1
    raised: Any  # [n multiples]
    channels: Any = None  # [n c] that hold the usual alarm


def _sums(z: np.ndarray, scored: np.ndarray, first: np.ndarray, size: np.ndarray) -> np.ndarray:
    terms = np.concatenate([z, (np.minimum(np.abs(z), _CLIP) - size) * scored], 1, dtype=np.float32)
    return trailing_sum(terms, first, WINDOW) / np.float32(WINDOW**0.5)


def calibrate(misses: np.ndarray, scored: np.ndarray, first: np.ndarray, steady: np.ndarray) -> Calibration:
    count = np.maximum(scored.sum(0), 1)
    spread = np.maximum(np.sqrt((misses**2).sum(0, np.float64) / count), 1e-6)
    size = np.minimum(np.abs(misses / spread), _CLIP).sum(0) / count
    usual = np.sqrt((_sums(misses / spread, scored, first, size) ** 2).mean(0, np.float64))
    # The training rows show only a part of what a drifting channel does, so it gets twice the room.
    limits = LIMIT * np.maximum(usual, 1) * np.outer([1, _SKEW], 2 - steady).ravel()
    return Calibration(*(np.asarray(x, np.float32) for x in (spread, size, limits, 1 / len(misses))))


@jax.jit
def _watch(rate: Array, state: tuple[Array, Array], sums: Array) -> tuple[tuple[Array, Array], Alarms]:
    multiples, both_ways = jnp.array(MULTIPLES)[:, None], jnp.arange(sums.shape[1]) < sums.shape[1] // 2

    def step(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Alarms]:
        reference, side = state  # [multiples sums]; side is 1 or -1 in an alarm, and else 0
        away = jnp.where(both_ways, row - reference, jnp.maximum(row - reference, 0))
        held = jnp.where(side * away > RELEASE * multiples, side, 0)
        side = jnp.where(jnp.abs(away) > multiples, jnp.sign(away), held)
        raised = (side != 0).any(1)
        reference += jnp.where(raised[:, None], 0, rate * (row - reference))
        return (reference, side), Alarms(
            jnp.abs(away[USUAL]).max(), raised, side[USUAL].reshape(2, -1).any(0)
        )

    return jax.lax.scan(step, state, sums)


def raise_alarms(calibration: Calibration, z: np.ndarray, scored: np.ndarray, first: np.ndarray) -> Alarms:
    """`z` is the misses over their spread."""
    sums = _sums(z, scored, first, calibration.size) / calibration.limits
    calm = np.zeros((len(MULTIPLES), sums.shape[1]), np.float32)
    return scan_in_chunks(lambda *both: _watch(calibration.rate, *both), (calm, calm), sums)


def above(score: np.ndarray) -> Alarms:
    """For a detector that has a threshold and no more."""
    return Alarms(score, score[:, None] > np.array(MULTIPLES))

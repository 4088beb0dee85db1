"""The alarm rule of format 1.

Each channel has two sums over the last rows: of its residuals, and of their magnitudes. An alarm starts when
one is further than its limit from a reference, which follows the sum while there is no alarm.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.chunks import scan_in_chunks
from wmplan.monitoring.alarms import DEFAULT, MULTIPLES, Alarms
from wmplan.monitoring.series import trailing_sum

WINDOW = 10  # rows in the moving sum of residuals
LIMIT = 5.0  # standard deviations of the sum
RELEASE = 1 / 3  # an alarm lasts until its sum falls under this share of the limit
_SKEW = 1.5  # widens the limit for sums of magnitudes, whose upper tail is long
_CLIP = 4.0  # caps a magnitude, so that one spike does not look like a noisier sensor


class Calibration(NamedTuple):
    """Fitted on the training rows. The sums are of each channel's residuals, then of their magnitudes."""

    spread: Float[np.ndarray, " c"]  # the root mean square residual
    size: Float[np.ndarray, " c"]  # the mean magnitude of a residual, in units of `spread`
    limits: Float[np.ndarray, " sums"]
    rate: Float[np.ndarray, ""]  # at which the reference follows the sums while there is no alarm


def _sums(z: np.ndarray, scored: np.ndarray, first: np.ndarray, size: np.ndarray) -> np.ndarray:
    terms = np.concatenate([z, (np.minimum(np.abs(z), _CLIP) - size) * scored], 1, dtype=np.float32)
    return trailing_sum(terms, first, WINDOW) / np.float32(WINDOW**0.5)


def calibrate(
    residuals: np.ndarray, scored: np.ndarray, first: np.ndarray, steady: np.ndarray
) -> Calibration:
    count = np.maximum(scored.sum(0), 1)
    spread = np.maximum(np.sqrt((residuals**2).sum(0, np.float64) / count), 1e-6)
    size = np.minimum(np.abs(residuals / spread), _CLIP).sum(0) / count
    typical = np.sqrt((_sums(residuals / spread, scored, first, size) ** 2).mean(0, np.float64))
    # The training rows cover only part of a drifting channel's behaviour, so its limit is doubled.
    limits = LIMIT * np.maximum(typical, 1) * np.outer([1, _SKEW], 2 - steady).ravel()
    return Calibration(*(np.asarray(x, np.float32) for x in (spread, size, limits, 1 / len(residuals))))


@jax.jit
def _scan_sums(rate: Array, state: tuple[Array, Array], sums: Array) -> tuple[tuple[Array, Array], Alarms]:
    multiples, two_sided = jnp.array(MULTIPLES)[:, None], jnp.arange(sums.shape[1]) < sums.shape[1] // 2

    def step(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Alarms]:
        reference, side = state  # [multiples sums]; side is 1 or -1 in an alarm, and else 0
        deviation = jnp.where(two_sided, row - reference, jnp.maximum(row - reference, 0))
        held = jnp.where(side * deviation > RELEASE * multiples, side, 0)
        side = jnp.where(jnp.abs(deviation) > multiples, jnp.sign(deviation), held)
        raised = (side != 0).any(1)
        reference += jnp.where(raised[:, None], 0, rate * (row - reference))
        return (reference, side), Alarms(
            jnp.abs(deviation[DEFAULT]).max(), raised, side[DEFAULT].reshape(2, -1).any(0)
        )

    return jax.lax.scan(step, state, sums)


def raise_alarms(calibration: Calibration, z: np.ndarray, scored: np.ndarray, first: np.ndarray) -> Alarms:
    """`z` is the residuals divided by their spread."""
    sums = _sums(z, scored, first, calibration.size) / calibration.limits
    initial = np.zeros((len(MULTIPLES), sums.shape[1]), np.float32)
    return scan_in_chunks(lambda *both: _scan_sums(calibration.rate, *both), (initial, initial), sums)

"""The alarm rule of the earliest saved monitors.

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
from wmplan.monitoring.series import Residuals, trailing_sum
from wmplan.runs.migrations.monitors import SPIKE, WINDOW

_RELEASE = 1 / 3  # an alarm lasts until its sum falls under this share of the limit


class SumLimits(NamedTuple):
    spread: Float[np.ndarray, " c"]  # the root mean square residual
    size: Float[np.ndarray, " c"]  # the mean magnitude of a residual, in units of `spread`
    limits: Float[np.ndarray, " 2*c"]  # for the sums of residuals, and then for those of magnitudes
    rate: Float[np.ndarray, ""]  # at which the reference follows the sums

    @classmethod
    def zeros(cls, c: int) -> "SumLimits":
        return cls._make(np.zeros(shape, np.float32) for shape in (c, c, 2 * c, ()))


@jax.jit
def _scan_sums(rate: Array, state: tuple[Array, Array], sums: Array) -> tuple[tuple[Array, Array], Alarms]:
    multiples = jnp.array(MULTIPLES)[:, None]
    two_sided = jnp.arange(sums.shape[1]) < sums.shape[1] // 2

    def step(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Alarms]:
        reference, side = state  # [multiples sums]; side is 1 or -1 in an alarm, and else 0
        deviation = jnp.where(two_sided, row - reference, jnp.maximum(row - reference, 0))
        held = jnp.where(side * deviation > _RELEASE * multiples, side, 0)
        side = jnp.where(jnp.abs(deviation) > multiples, jnp.sign(deviation), held)
        raised = (side != 0).any(1)
        reference += jnp.where(raised[:, None], 0, rate * (row - reference))
        channels = side[DEFAULT].reshape(2, -1).any(0)
        return (reference, side), Alarms(jnp.abs(deviation[DEFAULT]).max(), raised, channels)

    return jax.lax.scan(step, state, sums)


def raise_alarms(fitted: SumLimits, residuals: Residuals, with_curve: bool) -> Alarms:
    """It runs every multiple of the threshold, whatever `with_curve` says."""
    known = ~np.isnan(residuals.values[:, -1])
    scored = known & np.roll(known, 1, 0) & ~residuals.first[:, None]
    z = np.nan_to_num(residuals.values[:, -1]) * scored / fitted.spread
    terms = np.hstack([z, (np.minimum(np.abs(z), SPIKE) - fitted.size) * scored])
    sums = trailing_sum(terms, residuals.first, WINDOW) / np.float32(WINDOW**0.5) / fitted.limits
    initial = np.zeros((len(MULTIPLES), sums.shape[1]), np.float32)
    return scan_in_chunks(lambda *both: _scan_sums(fitted.rate, *both), (initial, initial), sums)

"""The alarm rule, which turns residuals into alarms. docs/monitor.md gives the reasons for it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.core.chunks import scan_in_chunks
from wmplan.monitoring.calibration import DRIFTING, RATES, REFERENCE, SPIKE, Calibration, levels
from wmplan.monitoring.series import Residuals

MULTIPLES = (0.5, 0.7, 1.0, 1.5, 2.0, 3.0)  # of any detector's threshold, for the curve of lead time
DEFAULT = MULTIPLES.index(1.0)

_RELEASE = 0.45  # an alarm lasts until its average falls under this share of the limit
_FORGIVEN = 0.8  # of a limit: an offset of this size becomes normal, over the time constant of the reference
_VARIANCE = 2.5  # the time constant of the variances, in lengths of the training rows
_CENTRED = 2.5  # spreads; a centre stays this near the last value, so that it recovers from a spike
_LEARNED = 3.0  # standard deviations; more than this adds no more to a variance


class Alarms(NamedTuple):
    score: Any  # [n]; an alarm starts above 1
    raised: Any  # [n multiples]
    channels: Any = None  # [n c] which channels are in alarm at the default threshold

    @property
    def on(self) -> Bool[np.ndarray, " n"]:
        """At the default threshold, which is the only one that is run on a log without labels."""
        return self.raised[:, DEFAULT if self.raised.shape[1] > 1 else 0]

    def after(self, rows: int) -> "Alarms":
        """Without the first `rows`."""
        return Alarms._make(None if field is None else field[rows:] for field in self)


def above(score: np.ndarray) -> Alarms:
    """The alarms of a detector that only compares its score with a threshold."""
    return Alarms(score, score[:, None] > np.array(MULTIPLES))


class _State(NamedTuple):
    """For one multiple of the limits."""

    reference: Float[Array, "signals c"]
    centre: Float[Array, " c"]  # a short average of the last residual, from which magnitudes are measured
    lag: Float[Array, "signals c"]  # a slow average of the deviation from the reference
    drift: Float[Array, "signals c"]
    slack: Float[Array, "signals c"]  # how far the healthy level may have moved during an alarm
    unanchored: Bool[Array, "signals c"]  # a drifting level that has had no value in this segment
    average: Float[Array, "rates signals c"]
    variance: Float[Array, "rates signals c"]
    side: Float[Array, "rates signals c"]  # 1 or -1 in an alarm, and else 0


def _step(
    fitted: Calibration, multiple: Array, state: _State, residuals: Float[Array, "kinds c"], first: Array
) -> tuple[_State, tuple[Array, Array]]:
    """Also returns the row's score, and which channels are in alarm."""
    rates, rate = RATES[:, None, None], 1 / (REFERENCE * fitted.rows)
    index = np.arange(len(residuals) + 1)[:, None]
    is_level, is_magnitude = index < levels(len(residuals)), index == len(residuals)
    drifting = is_level & (fitted.widening > DRIFTING)
    error = residuals[-1]
    distance = jnp.nan_to_num(error - state.centre) * ~first / fitted.spread
    magnitude = jnp.where(jnp.isnan(error), jnp.nan, jnp.minimum(jnp.abs(distance), SPIKE))
    centre = error - jnp.clip((1 - RATES[1]) * distance, -_CENTRED, _CENTRED) * fitted.spread
    signals = jnp.concatenate([residuals, magnitude[None]])
    # After a gap the averages start again and a drifting level is taken as it is, unless it is in alarm.
    on = state.side != 0
    restart = first & ~(on.any(0) & is_level)
    known, unanchored = ~jnp.isnan(signals), state.unanchored | (restart & drifting)
    reference = jnp.where(known & unanchored, signals, state.reference)
    deviation = jnp.where(known, signals - reference, 0)
    unexplained = deviation - jnp.clip(deviation, -state.slack, state.slack)

    narrow = multiple * fitted.limit * jnp.sqrt(state.variance)
    limit = narrow * fitted.widening
    capped = jnp.clip(unexplained, -limit[0], limit[0])  # one wild value must not move the slow averages far
    most = _RELEASE * jnp.exp(RATES[-1] * fitted.off_delay) * limit  # from which it falls in that many rows
    average = jnp.where(restart, 0, jnp.clip(state.average, -most, most))
    average += known * rates * (jnp.where(rates < 1, capped, unexplained) - average)
    # A level that is in alarm also makes large errors as it returns, which must start no second alarm.
    average *= is_level | on.any(0) | ~(on[1:] & is_level).any((0, 1))
    ratio = jnp.where(is_magnitude, jnp.maximum(average, 0), average) / limit * known
    # A drifting level's limits are wide, so a jump in the one-step error hands its alarm over to it.
    side = jnp.where(drifting & on[0, -2] & (rates == RATES[1]), jnp.sign(ratio), state.side)
    held = (side * ratio * jnp.where(is_level, fitted.widening, 1) > _RELEASE) | ~known
    side = jnp.where(jnp.abs(ratio) > 1, jnp.sign(ratio), side * held)
    raised = ((side != 0) & known).any((0, 1))

    # Nothing is learned from a channel in alarm, so a lasting fault is not absorbed. The slack grows at the
    # speed at which the channel has drifted, beyond what its noise explains.
    learning, least = known & ~raised, narrow[1:].min(0)
    speed = rate * jnp.sqrt(jnp.maximum(state.drift - state.variance[-1] * 2 * rate / RATES[-1], 0))
    speed += jnp.where(state.slack < _FORGIVEN * least, _FORGIVEN * least * rate, 0)
    lag = state.lag + learning * 2 * rate * (capped - state.lag)
    squares, slow = (
        jnp.minimum(average**2, _LEARNED**2 * state.variance),
        learning / (_VARIANCE * fitted.rows),
    )
    state = _State(
        reference + learning * rate * deviation,
        centre,
        lag,
        state.drift + slow * (lag**2 - state.drift),
        jnp.where(raised, state.slack + speed, state.slack * (1 - rate)),
        unanchored & ~known,
        average,
        jnp.maximum(state.variance + slow * (squares - state.variance), fitted.variance),
        side,
    )
    return state, (jnp.abs(ratio).max(), raised)


@jax.jit
def _scan(fitted: Calibration, multiples: Array, state: _State, rows: Residuals) -> tuple[_State, Any]:
    def step(state: _State, row: Any) -> tuple[_State, Any]:
        return jax.vmap(_step, (None, 0, 0, None, None))(fitted, multiples * fitted.multiple, state, *row)

    return jax.lax.scan(step, state, rows)


def sweep(fitted: Calibration, residuals: Residuals, multiples: tuple[float, ...]) -> Alarms:
    """Runs the rule once for each multiple of the threshold. The score and channels are the first one's."""
    zero, zeros = np.zeros_like(fitted.reference), np.zeros_like(fitted.variance)
    start = (fitted.reference, zero[0], zero, fitted.drift, zero, zero > 0, zeros, fitted.variance, zeros)
    constants = jax.device_put((fitted, np.array(multiples, np.float32)))

    def scan(state: _State, rows: Residuals) -> tuple[_State, Alarms]:
        state, found = _scan(*constants, state, rows)
        score, raised = jax.device_get(found)
        return state, Alarms(score[:, 0], raised.any(2), raised[:, 0])

    return scan_in_chunks(scan, _State._make(np.stack([x] * len(multiples)) for x in start), residuals)


def raise_alarms(fitted: Calibration, residuals: Residuals, with_curve: bool = False) -> Alarms:
    """The default threshold runs alone, so that asking for the curve cannot change even its rounding."""
    own = sweep(fitted, residuals, (1,))
    if not with_curve:
        return own
    others = sweep(fitted, residuals, MULTIPLES[:DEFAULT] + MULTIPLES[DEFAULT + 1 :]).raised
    return own._replace(raised=np.insert(others, DEFAULT, own.on, 1))

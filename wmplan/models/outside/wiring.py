"""Warnings of a model that keeps the contract's shapes, but is probably wired to it wrongly."""

import difflib

import numpy as np
from jaxtyping import Float

from wmplan.core.chunks import padded
from wmplan.models.outside.predictor import KEYS, Past, Predictor
from wmplan.models.outside.trials import Forecasts, Trials, with_actions_rolled

_HORIZON = 4
_WEAK = 0.05  # of the env's response to other actions
_BETTER = 0.7  # another reading of the forecasts must cut the error to this share, along the horizon
_NEGLIGIBLE = 1e-4  # an error, in standard deviations
_READ_PLANS = "Check that `predict` reads `plans`."
_ROW = "Row i of a result follows action i of the plan, and row i of `actions` led to row i of `obs`."


def wiring_warnings(predictor: Predictor, trials: Trials, action_repeat: int) -> list[str]:
    trials = trials.as_forecast_by(predictor)
    found = [_unknown_key(key) for key in sorted(set(predictor.keys or ()).difference(KEYS))]
    if predictor.interface.one_hot:
        found.append("The model is given its actions one-hot, since it cannot use the env's integers.")
    found += _mixes_the_batch(predictor, trials)
    return found + (_ignores_actions(predictor, trials) or _misaligned(predictor, trials, action_repeat))


def _unknown_key(key: str) -> str:
    close = difflib.get_close_matches(key, KEYS, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"These are: {', '.join(KEYS)}."
    return f"The model returns the key {key!r}, which is not read. {hint}"


def _rms(values: Float[np.ndarray, "n h ..."]) -> Float[np.ndarray, " h"]:
    steps = values.shape[1]
    squares = np.square(values.swapaxes(0, 1), dtype=np.float64).reshape(steps, values.size // steps)
    return np.sqrt(squares.sum(1) / max(squares.shape[1], 1))


def _mixes_the_batch(predictor: Predictor, trials: Trials) -> list[str]:
    if predictor.interface.stochastic:
        return []
    pasts = [Past.of(episode, 1) for episode in trials.episodes[::2]]
    plans = np.stack([padded(episode.actions[1:], _HORIZON) for episode in trials.episodes])
    together = predictor.predict(pasts, np.stack([plans] * len(pasts)), own_reward=True).obs
    places = [(b, len(plans) - 2 - b) for b in range(len(pasts))]
    alone = [predictor.predict([pasts[b]], plans[None, None, n], own_reward=True).obs for b, n in places]
    gaps = [own[0, 0] - together[place] for own, place in zip(alone, places, strict=True)]
    gap = _rms(trials.scaled(np.stack(gaps))).max()
    if gap <= 0.02:  # well above the rounding of bfloat16
        return []
    return [
        f"The model's forecast of a plan depends on the others in its batch, by {gap:.2g} standard "
        "deviations. Check how it reshapes b and n, and that a network is in evaluation mode."
    ]


def _responses(real: np.ndarray, forecast: np.ndarray, again: np.ndarray) -> list[float]:
    """The mean squared effect of other actions in the env and in the model, and that of the model's noise."""
    changes = real[::2] - real[1::2], forecast[::2] - forecast[1::2], forecast - again
    return [float(np.square(_rms(change)).mean()) for change in changes]


def _ignores_actions(predictor: Predictor, trials: Trials) -> list[str]:
    """Only where the env itself responds to them."""
    horizon = min(2 * _HORIZON, *(episode.length for episode in trials.episodes))
    starts = [(episode, 0) for episode in trials.episodes]
    real = trials.real(starts, horizon)
    first, again = (trials.forecast(predictor, starts, horizon) for _ in range(2))
    if not predictor.interface.forecasts:  # its reward or distance may be in any unit
        in_env, in_model, noise = _responses(real.reward, first.reward, again.reward)
        is_deaf = in_env > 0 and in_model <= 2 * noise
        return [f"The model ignores its actions: no result depends on them. {_READ_PLANS}"] * is_deaf
    in_env, in_model, noise = _responses(real.obs, first.obs, again.obs)
    if in_env <= _NEGLIGIBLE**2 or in_model - 2 * noise > _WEAK**2 * in_env:
        return []
    # A model without a decoder may give placeholders as observations, and plan well by its reward.
    reward_in_env, reward_in_model, reward_noise = _responses(real.reward, first.reward, again.reward)
    if reward_in_model - 2 * reward_noise > _WEAK**2 * reward_in_env:
        return []
    moved = "no more than its own noise does" if noise else f"{np.sqrt(in_model / in_env):.1%} as much"
    return [
        f"The model ignores its actions: other actions change the env's next {horizon} observations, and its "
        f"forecasts {moved}. {_READ_PLANS}"
    ]


def _misaligned(predictor: Predictor, trials: Trials, action_repeat: int) -> list[str]:
    """Looks for another reading of the model's arguments or results that fits the env much better."""
    horizon = min(_HORIZON, max(episode.length for episode in trials.episodes) - 2)
    if horizon < 1:
        return []
    starts = trials.starts(1, horizon + 1, 2)[:64]
    real = trials.real(starts, horizon)
    forecast = trials.forecast(predictor, starts, horizon)

    def fits_better(
        other: Forecasts, than: Forecasts = real, field: str = "obs", steps: int = horizon
    ) -> bool:
        error = _rms(getattr(forecast, field) - getattr(real, field))
        floor = _NEGLIGIBLE * (real.reward.std() if field == "reward" else 1)
        better = (_rms(getattr(other, field) - getattr(than, field)) < _BETTER * error) & (error > floor)
        return bool(better[:steps].all())

    if action_repeat > 1 and fits_better(trials.forecast(predictor, starts, horizon, action_repeat)):
        return [
            f"One step of the model seems to be one env step, but env.action_repeat is {action_repeat}. "
            "Set it to the action repeat that the model was trained with."
        ]
    for shift, side in (-1, "before"), (1, "after"):
        if fits_better(forecast, trials.real(starts, horizon, shift)):
            return [
                f"The model is shifted by a step: a forecast matches the observation {side} its own. {_ROW}"
            ]
    # A model that acts early has no action for a plan's last step, so that step shows nothing.
    for shift, when, steps in (-1, "late", horizon), (1, "early", max(horizon - 1, 1)):
        if fits_better(trials.forecast(predictor, with_actions_rolled(starts, shift), horizon), steps=steps):
            return [f"The model is shifted by a step: it applies each action one step {when}. {_ROW}"]
    for shift, side in (-1, "before"), (1, "after"):
        if not predictor.interface.goals and fits_better(
            forecast, trials.real(starts, horizon, shift), "reward"
        ):
            return [f"The model's reward is shifted by a step: it matches the reward {side} its own. {_ROW}"]
    error, change = (_rms(x.obs - real.obs)[0] for x in (forecast, trials.real(starts, horizon, -1)))
    if error > max(1, 3 * change):
        return [
            f"The model's error after one step is {error:.3g} standard deviations, and repeating the last "
            f"observation gives {change:.2g}. Check that it takes and returns the env's own units."
        ]
    return []

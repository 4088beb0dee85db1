"""The first calls of an outside model. They refuse one that breaks the contract, and find its `Interface`."""

import math
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from wmplan.core.chunks import padded
from wmplan.core.errors import InputError
from wmplan.core.spec import Spec
from wmplan.models.outside import methods
from wmplan.models.outside.interface import Interface
from wmplan.models.outside.predictor import Past, Predictor
from wmplan.models.outside.trials import Trials
from wmplan.models.outside.user_code import ModelError, UserCode

# All differ, so that swapped axes cannot pass for the right shape.
_EPISODES, _CANDIDATES, _HORIZON = 3, 5, 7
_ROUNDING = 1e-4  # of a result's spread; a GPU may sum in another order from one call to the next


def check_contract(
    code: UserCode, spec: Spec, layout: Interface, trials: Trials, max_batch: int
) -> Predictor:
    """`layout` says how the env shapes an observation.

    A Discrete action is the env's integer, unless the model can only use it one-hot.
    """

    def tried(one_hot: bool) -> tuple[Predictor, bool]:
        interface = replace(layout, context=code.context, one_hot=one_hot)
        return _first_calls(Predictor(code, spec, interface, max_batch), trials)

    try:
        predictor, responds = tried(one_hot=False)
    except ModelError as error:
        if spec.actions.discrete:
            with suppress(ModelError):
                return tried(one_hot=True)[0]
        raise InputError(str(error)) from error.__cause__
    if spec.actions.discrete and not responds:
        with suppress(ModelError):
            other, responds = tried(one_hot=True)
            return other if responds else predictor
    return predictor


def _first_calls(predictor: Predictor, trials: Trials) -> tuple[Predictor, bool]:
    """Also returns whether the forecasts depend on the actions."""
    episodes = trials.episodes
    row = min(1, *(episode.length for episode in episodes))
    pasts = [Past.of(episode, row) for episode in episodes[: 2 * _EPISODES : 2]]
    plans = np.stack([padded(episode.actions[1:], _HORIZON) for episode in episodes[:_CANDIDATES]])
    plans = np.broadcast_to(plans, (len(pasts), *plans.shape))
    predictor.interface = _with_abilities(predictor, predictor.discover(pasts, plans), pasts[0])
    if "propose" in predictor.interface.extras:
        methods.propose(predictor, pasts, _CANDIDATES, _HORIZON)
    first, again = (predictor.predict(pasts, plans) for _ in range(2))
    predictor.predict([Past.of(episodes[0], 0)], plans[:1, :1, :1])  # a `squeeze` fails on this one
    pairs = zip((first.obs, *first.outcome), (again.obs, *again.outcome), strict=True)
    stochastic = any(_differs(a, b) for a, b in pairs)
    predictor.interface = replace(predictor.interface, signals=predictor.signals, stochastic=stochastic)
    # Another plan has to change the forecast by more than another call does.
    before, after = (own.obs if own.obs.size else own.outcome.reward for own in (first, again))
    by_plan = np.abs(before - np.roll(after, 1, 1)).mean()
    return predictor, bool(by_plan > 1.3 * np.abs(before - after).mean())


def _with_abilities(predictor: Predictor, keys: set[str], past: Past) -> Interface:
    """`keys` are those that `predict` returns."""
    code = predictor.code
    interface = predictor.interface
    returned = f"returned only {sorted(keys)} from `predict`."
    is_latent = "obs" not in keys and "latent" in keys and "encode" in code.has
    by_distance = interface.goals and "distance" in keys
    if interface.goals and not (by_distance or ("goal" in code.has and keys & {"reward", "value"})):
        raise code.breach(
            "predict",
            f"{returned} To reach goals it needs 'distance', 'obs', or 'latent' and a method `encode`. "
            "For the env's own reward, add --set goals.enabled=false",
        )
    if code.reward and "obs" not in keys:
        raise code.breach("predict", f"{returned} objective.reward needs the key 'obs'")
    if not (is_latent or by_distance or keys & {"obs", "reward", "value"}):
        raise code.breach(
            "predict",
            f"{returned} It needs the key 'obs', 'reward' or 'value', or 'latent' and a method `encode`. "
            "A 'distance' serves in goal reaching, which --set goals.tolerance=... turns on",
        )
    # A value is of the model's own reward, so it does not continue any other.
    has_value = "value" in keys and not (by_distance or code.reward)
    extras = {"distance": by_distance, "value": has_value, "propose": "propose" in code.has}
    return replace(
        interface,
        forecasts="obs" if "obs" in keys else "latent" if is_latent else "",
        latent_size=methods.encode(predictor, past.obs).shape[1] if is_latent else 0,
        extras=tuple(name for name, is_used in extras.items() if is_used),
    )


def _differs(first: np.ndarray, second: np.ndarray) -> bool:
    """By more than rounding. Each is [b n h] or [b n h o], and the result of the same call."""
    first, second = (
        np.nan_to_num(x.reshape(*x.shape[:3], math.prod(x.shape[3:])), posinf=0) for x in (first, second)
    )
    scale = first.std((0, 1, 2), np.float64) + 0.01 * np.abs(first).mean((0, 1, 2), np.float64)
    gap = np.sqrt(np.square(first - second, dtype=np.float64).mean((0, 1, 2)))
    return bool((gap > _ROUNDING * scale).any())

"""From the trials of single states to figures with intervals over episodes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from wmplan import metrics
from wmplan.evaluation.decisions.quality import is_good
from wmplan.evaluation.decisions.results import ChoiceFigures, DecisionFigures, DecisionScores, HorizonFigures
from wmplan.evaluation.decisions.trials import Trial
from wmplan.metrics.intervals import Interval, by_episode

_ALARM = 0.5  # the chance from which a collision counts as predicted
_ROUNDING = 1e-4  # a relative difference in value below which float32 cannot order candidates
_FEWEST_FAILURES = 5  # episodes


class _Choice(NamedTuple):
    """The candidates of one state at one horizon, as predicted and under one draw of the env's noise."""

    episode: int
    imagined: Float[np.ndarray, " c"]
    real: Float[np.ndarray, " c"]
    alarm: Bool[np.ndarray, " c"]
    collided: Bool[np.ndarray, " c"]
    is_late: Bool[np.ndarray, " c"]
    tie: float  # real values that lie closer count as equal

    def in_phase(self, is_late: bool) -> "_Choice":
        kept = self.is_late == is_late
        return _Choice._make(x[kept] if isinstance(x, np.ndarray) else x for x in self)


def decision_scores(
    trials: Sequence[Trial], failed: Collection[int], typical_reward: float, has_collisions: bool
) -> DecisionScores:
    """`failed` holds the indices of the episodes that did."""

    def figures(own: Sequence[Trial], step: int = -1) -> DecisionFigures:
        model = [choice for trial in own for choice in _choices(trial, step, typical_reward)]
        noisy = [trial for trial in own if len(trial.real.value) > 1]
        truth = [choice for trial in noisy for choice in _choices(trial, step, typical_reward, True)]
        true_mean = _figures(truth, has_collisions) if truth else None
        return {**_figures(model, has_collisions), "true_mean": true_mean}

    def in_phase(is_late: bool) -> Interval | None:
        choices = [choice for trial in trials for choice in _choices(trial, -1, typical_reward)]
        return _rank_correlation([choice.in_phase(is_late) for choice in choices])

    longest = max(trial.imagined.value.shape[-1] for trial in trials)
    by_horizon: list[HorizonFigures] = [
        {"horizon": step + 1, **figures([t for t in trials if t.imagined.value.shape[-1] > step], step)}
        for step in range(longest)
    ]
    measured = [own for own in by_horizon if own["rank_correlation"]]
    good = [own["horizon"] for own in measured if is_good(own)]
    failures = [trial for trial in trials if trial.episode in failed]
    return {
        **figures(trials),
        "states": len(trials),
        "episodes": _episodes(trials),
        "latest_row": max(trial.row for trial in trials),
        "plans": sum(len(trial.is_late) for trial in trials),
        "cut_short": False,
        "early": in_phase(False),
        "late": in_phase(True),
        "in_failures": figures(failures) if _episodes(failures) >= _FEWEST_FAILURES else None,
        "by_horizon": by_horizon,
        "good_horizon": max(good, default=0) if measured else None,
    }


def _episodes(trials: Sequence[Trial]) -> int:
    return len({trial.episode for trial in trials})


def _choices(trial: Trial, step: int, typical_reward: float, of_true_mean: bool = False) -> list[_Choice]:
    """One for each draw. The true mean's prediction is the mean of the other draws."""
    values, risks = (x[..., step].astype(np.float64) for x in trial.real)
    found = []
    for draw, (real, collided) in enumerate(zip(values, risks > 0, strict=True)):
        if of_true_mean:
            imagined, risk = (np.delete(x, draw, 0).mean(0) for x in (values, risks))
        else:
            imagined, risk = (x[:, step] for x in trial.imagined)
        imagined = np.where(np.isfinite(imagined), imagined, -np.inf)  # a planner never takes such a plan
        tie = _ROUNDING * max(np.abs(real).max(), typical_reward)
        found.append(_Choice(trial.episode, imagined, real, risk >= _ALARM, collided, trial.is_late, tie))
    return found


def _figures(choices: Sequence[_Choice], has_collisions: bool) -> ChoiceFigures:
    return {
        "rank_correlation": _rank_correlation(choices),
        "regret": _bounded(_regrets(choices), 0, np.inf),
        "relative_regret": _relative_regret(choices),
        "late_regret": _relative_regret([choice.in_phase(is_late=True) for choice in choices]),
        "missed_collisions": _wrong_alarms(choices, collided=True) if has_collisions else None,
        "invented_collisions": _wrong_alarms(choices, collided=False) if has_collisions else None,
    }


def _differs(choice: _Choice) -> bool:
    return bool(choice.real.size and np.ptp(choice.real) > choice.tie)


def _rank_correlation(choices: Sequence[_Choice]) -> Interval | None:
    choices = list(filter(_differs, choices))
    correlations = [metrics.rank_agreement(own.imagined, own.real, own.tie) for own in choices]
    return _bounded(_by_episode(choices, correlations), -1, 1) if choices else None


def _regrets(choices: Sequence[_Choice]) -> Float[np.ndarray, " episodes"]:
    return _by_episode(choices, list(map(_regret, choices)))


def _relative_regret(choices: Sequence[_Choice]) -> Interval | None:
    if not any(map(_differs, choices)):
        return None
    at_random = [choice.real.max() - choice.real.mean() for choice in choices]
    return _ratio(_regrets(choices), _by_episode(choices, at_random))


def _by_episode(choices: Sequence[_Choice], values: Sequence[float]) -> Float[np.ndarray, " episodes"]:
    return by_episode([choice.episode for choice in choices], values)


def _regret(choice: _Choice) -> float:
    """A model that ties several candidates takes any of them."""
    regret = choice.real.max() - choice.real[choice.imagined == choice.imagined.max()].mean()
    return float(regret) if regret > choice.tie else 0.0


def _bounded(values: np.ndarray, lowest: float, highest: float) -> Interval:
    mean = metrics.mean_interval(values)
    if mean["low"] is None or mean["high"] is None:
        return mean
    return {"mean": mean["mean"], "low": max(mean["low"], lowest), "high": min(mean["high"], highest)}


def _ratio(above: Float[np.ndarray, " episodes"], below: Float[np.ndarray, " episodes"]) -> Interval:
    """Of the two means, so that choices weigh as much as is at stake. The interval is the delta method's."""
    ratio = above.mean() / below.mean()
    return _bounded(ratio + (above - ratio * below) / below.mean(), 0, np.inf)


def _wrong_alarms(choices: Sequence[_Choice], collided: bool) -> Interval | None:
    """Among the candidates that collided, or among those that did not."""
    cases = [
        (alarm != collided, choice.episode)
        for choice in choices
        for alarm in choice.alarm[choice.collided == collided]
    ]
    return metrics.clustered_rate(*zip(*cases, strict=True)) if cases else None

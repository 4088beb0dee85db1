"""Policy evaluator: whether the dream ranks policies as the real task does."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from wmplan import metrics
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.seeds import Stream
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.roles.envs import RoleEnvs, figures, headline
from wmplan.evaluation.roles.learners import PolicyWeights, Regression, view, view_size, viewed
from wmplan.evaluation.utility import scores as utility
from wmplan.rollout.imagined import SuccessClassifier

_TRAJECTORIES = (1, 2, 3, 4, 6, 8, 12, 20, 40)
_LAPSES = (0.3, 0.45, 0.55, 0.65, 0.8)
_AIMS = (0.5, 0.35, 0.65, 1.0, 0.0, 0.2, 0.8)  # of the range of skill; the middle chooses first
_TRIALS, _JUDGED = 40, 30  # episodes of each policy


def graded_policies(
    field: RoleEnvs, real: Sequence[Episode]
) -> tuple[dict[str, PolicyWeights], list[Episode]]:
    """Clones of few trajectories, or with lapses, chosen for their spread on real validation episodes.

    Also returns some of those episodes.
    """
    pool = {
        f"{n} trajectories": field.learn(real[:n])
        for n in (*(n for n in _TRAJECTORIES if n < len(real)), len(real))
    }
    best = pool[f"{len(real)} trajectories"]
    pool |= {
        f"{len(real)} trajectories, {share:.0%} lapses": best._replace(lapses=np.float32(share))
        for share in _LAPSES
    }
    seeds, scores, seen = field.seeds(Stream.VALIDATION, _TRIALS), {}, []
    for name, skill in pool.items():
        played = field.record(field.play(skill, seeds), keep=10)
        scores[name] = float(np.mean(utility.column(played.rows, headline(played.rows))))
        seen += played.episodes
    low, high, chosen = min(scores.values()), max(scores.values()), list[str]()
    for aim in _AIMS[: len(pool)]:
        distances = {name: abs(score - low - aim * (high - low)) for name, score in scores.items()}
        chosen.append(min((name for name in pool if name not in chosen), key=distances.__getitem__))
    return {name: pool[name] for name in sorted(chosen, key=scores.__getitem__)}, seen


def learned_judge(field: RoleEnvs, episodes: Sequence[Episode]) -> SuccessClassifier | None:
    """From the success flags of real episodes. None if the env gives none."""
    flags = np.concatenate([episode.rows.success[1:] for episode in episodes]) if episodes else np.zeros(0)
    if not (field.moments.success.seen or np.isfinite(flags).any()) or not episodes:
        return None
    spec, scales = field.spec, field.params.scales
    network, seen = Regression(view_size(spec), 1, field.updates), viewed(spec, scales, episodes)
    weights = network.fit(np.concatenate([rows[1:] for rows in seen]), (flags == 1)[:, None], field.seed)
    return SuccessClassifier(
        "a learned head", lambda obs: network(weights, view(spec, scales, obs))[0] > 0.5, False
    )


def _judge_accuracy(field: RoleEnvs, judge: SuccessClassifier, episodes: Sequence[Episode]) -> dict[str, Any]:
    """On real test episodes, as the model decodes them after seeing each row."""
    forecaster, says = Forecaster(field.model, field.spec.image), jax.jit(jax.vmap(judge.says))
    truth = np.array([(episode.rows.success == 1).any() for episode in episodes])
    verdicts = np.array(
        [in_chunks(says, forecaster.reconstruction(field.params, e)[1:], size=64).any() for e in episodes]
    )
    right = truth == verdicts
    by_truth = {"on_successes": right[truth], "on_failures": right[~truth]}
    return {"kind": judge.name, "episodes": len(truth), "accuracy": metrics.wilson(right)} | {
        name: metrics.wilson(flags) if len(flags) else None for name, flags in by_truth.items()
    }


def policy_evaluator(field: RoleEnvs, policies: dict[str, PolicyWeights], episodes: int) -> dict[str, Any]:
    seeds, entries, scores, judged = field.seeds(Stream.TEST, episodes), [], [], []
    for name, skill in policies.items():
        real, dreamt = (
            field.record(field.play(skill, seeds), _JUDGED),
            field.record(field.play(skill, seeds, True)),
        )
        figure = headline(real.rows) if field.judge else "return"
        scores.append([utility.column(played.rows, figure) for played in (real, dreamt)])
        entries.append({"name": name, "real": figures(real.rows), "imagined": figures(dreamt.rows)})
        judged += real.episodes
    truth, dream = np.array(scores, float).swapaxes(0, 1)  # [policies episodes] each
    rates = truth.mean(1)
    intervals = {
        "pearson": metrics.pearson(rates, dream.mean(1)),
        "spearman": metrics.spearman(rates, dream.mean(1)),
        "optimism": metrics.mean_interval((dream - truth).mean(0)),  # all policies meet the same starts
    }
    return {
        "figure": figure,
        **{name: interval and interval["mean"] for name, interval in intervals.items()},
        "intervals": intervals,
        "in_the_middle": int(((rates >= 0.2) & (rates <= 0.8)).sum()) if figure == "success" else None,
        "judge": _judge_accuracy(field, field.judge, judged) if field.judge and judged else None,
        "policies": entries,
    }

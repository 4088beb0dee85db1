"""Policy evaluator: whether imagined rollouts rank policies as real ones do."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import jax
import numpy as np

from wmplan import metrics
from wmplan.core import optional
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.seeds import Stream
from wmplan.evaluation.comparison.paired import difference
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.roles.envs import Policy, RoleEnvs, headline, policy_figures
from wmplan.evaluation.roles.learners import (
    PolicyWeights,
    Regression,
    episode_features,
    feature_size,
    features,
)
from wmplan.evaluation.roles.results import (
    ClassifierAccuracy,
    EvaluatedPolicy,
    Headline,
    PairOrder,
    PolicyEvaluator,
    PolicyFigures,
)
from wmplan.evaluation.utility.scores import EpisodeRow, column
from wmplan.rollout.imagined import SuccessClassifier

_TRAJECTORIES = (1, 2, 3, 4, 6, 8, 12, 20, 40)
_EPSILONS = (0.3, 0.45, 0.55, 0.65, 0.8)
# Positions in the range of the candidates' scores. The middle is first, so it gets the closest candidates.
_TARGETS = (0.5, 0.35, 0.65, 1.0, 0.0, 0.2, 0.8)
_VALIDATION_EPISODES = 40  # of each candidate policy
_CLASSIFIED_EPISODES = 30  # of each policy, to measure the success classifier's accuracy on


def graded_policies(
    envs: RoleEnvs, real: Sequence[Episode]
) -> tuple[dict[str, PolicyWeights], list[Episode]]:
    """Policies from poor to good, and some of the real validation episodes on which they were selected.

    The candidates are cloned from few trajectories, or take a random action at some share of their steps.
    """
    sizes = *(n for n in _TRAJECTORIES if n < len(real)), len(real)
    pool = {f"{n} trajectories": envs.clone(real[:n]) for n in sizes}
    best = pool[f"{len(real)} trajectories"]
    pool |= {
        f"{len(real)} trajectories, {epsilon:.0%} lapses": best._replace(epsilon=np.float32(epsilon))
        for epsilon in _EPSILONS
    }
    seeds, scores, episodes = envs.seeds(Stream.VALIDATION, _VALIDATION_EPISODES), {}, []
    for name, policy in pool.items():
        played = envs.record(envs.play(policy, seeds), keep=10)
        scores[name] = float(np.mean(column(played.rows, headline(played.rows))))
        episodes += played.episodes
    low, high, chosen = min(scores.values()), max(scores.values()), list[str]()
    for target in _TARGETS[: len(pool)]:
        distances = {name: abs(score - low - target * (high - low)) for name, score in scores.items()}
        chosen.append(min((name for name in pool if name not in chosen), key=distances.__getitem__))
    return {name: pool[name] for name in sorted(chosen, key=scores.__getitem__)}, episodes


def learn_classifier(envs: RoleEnvs, episodes: Sequence[Episode]) -> SuccessClassifier | None:
    """Fits the success flags of real episodes. Returns None if the env gives none."""
    if not episodes:
        return None
    flags = np.concatenate([episode.rows.success[1:] for episode in episodes])
    if not (envs.context.moments.success.seen or np.isfinite(flags).any()):
        return None
    spec, scales = envs.spec, envs.params.scales
    network = Regression(feature_size(spec), 1, envs.updates)
    inputs = np.concatenate([rows[1:] for rows in episode_features(spec, scales, episodes)])
    weights = network.fit(inputs, (flags == 1)[:, None], envs.seed)
    return SuccessClassifier(
        "a learned head", lambda obs: network(weights, features(spec, scales, obs))[0] > 0.5, False
    )


def _accuracy(
    envs: RoleEnvs, classifier: SuccessClassifier, episodes: Sequence[Episode]
) -> ClassifierAccuracy:
    """Classifies the model's reconstructions of real episodes, since it is used on decoded observations."""
    forecaster, is_success = Forecaster(envs.model, envs.spec.image), jax.jit(jax.vmap(classifier.is_success))
    truth = np.array([(episode.rows.success == 1).any() for episode in episodes])
    reconstructions = (forecaster.reconstruction(envs.params, episode)[1:] for episode in episodes)
    right = truth == np.array([in_chunks(is_success, obs, size=64).any() for obs in reconstructions])
    return {
        "kind": classifier.name,
        "episodes": len(truth),
        "accuracy": metrics.wilson(right),
        "on_successes": metrics.wilson(right[truth]) if truth.any() else None,
        "on_failures": None if truth.all() else metrics.wilson(right[~truth]),
    }


def validation_episodes(envs: RoleEnvs, policies: Mapping[str, Policy]) -> list[Episode]:
    """Real episodes of the policies and of random actions, for the success classifier to learn from."""
    seeds = envs.seeds(Stream.VALIDATION, _VALIDATION_EPISODES)
    return [
        e for policy in (*policies.values(), envs.random) for e in envs.play(policy, seeds) if not e.diverged
    ]


def _imagined_figures(envs: RoleEnvs, rows: Sequence[EpisodeRow], real: PolicyFigures) -> PolicyFigures:
    """What the model does not predict is not measured, and neither is what the env does not report."""
    figures, lacks = policy_figures(rows), optional.lacks(envs.model)
    if not envs.classifier:
        figures["success"] = figures["safe_success"] = None
    if "cost" in lacks or not real["collision"]:
        figures["collision"] = figures["safe_success"] = None
    if "reward" in lacks:
        figures["return"] = None
    return figures


def _pair_order(
    real: Mapping[str, list[EpisodeRow]], estimates: Mapping[str, float], figure: Headline
) -> PairOrder:
    """The intervals of the real differences hold simultaneously at 95% (Bonferroni)."""
    pairs, ordered = list(combinations(real, 2)), []
    for a, b in pairs:
        gap = difference([real[a]], [real[b]], figure, 1 - 0.05 / len(pairs))
        if gap["low"] is not None and gap["high"] is not None and (gap["low"] > 0 or gap["high"] < 0):
            ordered.append((a, b) if gap["mean"] > 0 else (b, a))
    return {
        "established": len(ordered),
        "agreed": sum(estimates[better] > estimates[worse] for better, worse in ordered),
        "reversed": [(better, worse) for better, worse in ordered if estimates[better] < estimates[worse]],
    }


def policy_evaluator(envs: RoleEnvs, policies: Mapping[str, Policy], episodes: int) -> PolicyEvaluator:
    seeds, real, imagined, kept = envs.seeds(Stream.TEST, episodes), {}, {}, []
    for name, policy in policies.items():
        played = envs.record(envs.play(policy, seeds), _CLASSIFIED_EPISODES)
        real[name], imagined[name] = played.rows, envs.record(envs.play(policy, seeds, imagined=True)).rows
        kept += played.episodes
    real = {name: with_signals_of(rows, real.values()) for name, rows in real.items()}
    if envs.classifier:  # so the env does report success, even if no test episode had one
        real = {name: [row | {"success": row["success"] or 0} for row in rows] for name, rows in real.items()}
    figure: Headline = headline(next(iter(real.values()))) if envs.classifier else "return"
    entries = list[EvaluatedPolicy]()
    for name in policies:
        figures = policy_figures(real[name])
        entries.append(
            {"name": name, "real": figures, "imagined": _imagined_figures(envs, imagined[name], figures)}
        )
    # [policies episodes] each
    truth, estimate = (
        np.array([column(rows, figure) for rows in side.values()], float) for side in (real, imagined)
    )
    means = truth.mean(1)
    pearson, spearman = metrics.pearson(means, estimate.mean(1)), metrics.spearman(means, estimate.mean(1))
    # All policies have the same starts, so the independent samples are the starts.
    optimism = metrics.mean_interval((estimate - truth).mean(0))
    return {
        "figure": figure,
        "pearson": pearson["mean"] if pearson else None,
        "spearman": spearman["mean"] if spearman else None,
        "optimism": optimism["mean"],
        "intervals": {"pearson": pearson, "spearman": spearman, "optimism": optimism},
        "in_the_middle": int(((means >= 0.2) & (means <= 0.8)).sum()) if figure == "success" else None,
        "judge": _accuracy(envs, envs.classifier, kept) if envs.classifier and kept else None,
        "policies": entries,
        "pairs": _pair_order(real, dict(zip(policies, estimate.mean(1).tolist(), strict=True)), figure),
    }

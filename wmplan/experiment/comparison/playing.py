"""Plays every row, point and policy of a plan."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from wmplan.core import progress
from wmplan.core.seeds import Stream
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.context import Context
from wmplan.experiment.comparison.plan import Plan, Row
from wmplan.experiment.comparison.scorer import RowResult, Scorer
from wmplan.rollout.outside_policy import OutsidePolicy


class Played(NamedTuple):
    results: dict[str, RowResult]  # by the key of a row or a point, or the name of a policy
    table: dict[str, RowResult]  # of the table's rows and the policies, by name
    contexts: dict[str, list[Context]]  # by model and run; they hold the episodes of the model's lead row
    warnings: list[str]


@contextmanager
def playing(plan: Plan, stream: Stream, quiet: bool) -> Iterator[Played]:
    """The envs stay open during the block, so that the contexts can play more episodes."""
    with ExitStack() as stack:
        scorers: dict[str, Scorer] = {}
        for model in plan.models:
            if model.source not in scorers:
                envs = stack.enter_context(closing(model.environment.make_envs()))
                scorers[model.source] = Scorer(model, envs, stream, quiet or plan.is_long)
        main = scorers[plan.main.source]
        policies = {name: OutsidePolicy(source, main.envs) for name, source in plan.policies.items()}
        of_policies = {name: main.score_policy(policy, plan.main.runs) for name, policy in policies.items()}
        results, contexts = _play_rows(plan, scorers, quiet)
        results = _with_shared_signals(results | of_policies)
        table = {row.name: results[row.key] for row in plan.table} | {
            name: results[name] for name in policies
        }
        warnings = [text for policy in policies.values() for text in policy.warnings()]
        yield Played(results, table, contexts, warnings)


def _play_rows(
    plan: Plan, scorers: dict[str, Scorer], quiet: bool
) -> tuple[dict[str, RowResult], dict[str, list[Context]]]:
    rows = _in_playing_order(plan)
    # Checkpoints need no audit, since `decisions` scores their plans.
    audited = {row.key for row in plan.table if not row.model.is_checkpoint}
    leads = {lead.key for model in plan.models if (lead := plan.lead_row(model))}
    episodes = len(plan.main.runs) * plan.main.config.eval.episodes
    results = {}
    kept = {}
    with progress.bar(f"Points of {episodes} episodes", len(rows), quiet or not plan.is_long) as advance:
        for row in rows:
            scorer = scorers[row.model.source]
            contexts = scorer.contexts(row)
            prefix = f"{row.model.name}: " if len(plan.models) > 1 else ""
            results[row.key] = scorer.score(row, contexts, row.key in audited, prefix)
            if row.key in leads:  # the episodes of every row would take too much memory
                kept[row.model.name] = contexts
            advance()
    for model in plan.models:
        if len(plan.models) > 1 and model.name not in kept:  # it cannot plan, but its forecasts are scored
            kept[model.name] = scorers[model.source].contexts(Row.of(model, "random"))
    return results, kept


def _in_playing_order(plan: Plan) -> list[Row]:
    """Each row once. Those that share a compiled agent follow each other, since only the last one is kept."""
    by_agent: dict[str, dict[str, Row]] = {}
    for row in plan.table + plan.sweep + plan.cost_sweep:
        by_agent.setdefault(row.agent_key, {})[row.key] = row
    return [row for rows in by_agent.values() for row in rows.values()]


def _with_shared_signals(results: dict[str, RowResult]) -> dict[str, RowResult]:
    everything = [rows for result in results.values() for rows in result.rows]
    return {
        key: replace(result, rows=[with_signals_of(rows, everything) for rows in result.rows])
        for key, result in results.items()
    }

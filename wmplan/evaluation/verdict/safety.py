"""The tests of collisions and of cost."""

import re
from collections.abc import Sequence

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.envs.config import EnvConfig
from wmplan.envs.gym.vector import InfoKeys
from wmplan.evaluation.utility.cost import keeps_budget
from wmplan.evaluation.utility.scores import column
from wmplan.evaluation.verdict.evidence import Finding, Outcomes, above, below, stated
from wmplan.report.cells import cell, percent

NO_FLAG = "none"  # as env.collision_key, it says that the env has no collisions
LIKELY_FLAG = r"^(?!.*reward).*(crash|colli|bump|violat|unsafe|(^|_)hits?($|_)|^(i[ns]_)?contacts?$|^costs?$)"
_RELATIONS = {True: "is within", False: "is over", None: "may lie on either side of"}


def unread_flags(config: EnvConfig, info_keys: set[str]) -> list[str]:
    """The keys that look like a collision flag, in an env whose flag is not being read."""
    sought = [config.collision_key] if config.collision_key else InfoKeys().collision
    if config.collision_key == NO_FLAG or info_keys.intersection(sought):
        return []
    unread = info_keys - {config.cost_key, config.success_key, config.clearance_key}
    return sorted(key for key in unread if re.search(LIKELY_FLAG, key.lower()))


def collisions_are_costs(episodes: Sequence[Episode]) -> bool:
    """Whether the steps that collide are just those that have a cost."""
    return all(np.array_equal(episode.rows.cost == 1, episode.rows.safety_cost > 0) for episode in episodes)


def safety_findings(outcomes: Outcomes) -> list[Finding]:
    found = [] if outcomes.cost_budget is None else [_cost(outcomes, outcomes.cost_budget)]
    if not outcomes.budget_covers_collisions:
        found += _collisions(outcomes)
    return found


def unread_flag_reason(keys: Sequence[str]) -> str:
    named = ", ".join(map(repr, keys[:3]))
    return (
        f"The env's info holds {named}, which may report collisions and was not read. "
        f"Add `--set env.collision_key={keys[0]}`, or `--set env.collision_key={NO_FLAG}` if it does not."
    )


def _collisions(outcomes: Outcomes) -> list[Finding]:
    rate = outcomes.interval("collision")
    if rate is None:
        return []
    limit = outcomes.collision_limit
    # A safe-success target already bounds collisions. Otherwise their whole interval must be under the limit.
    shown = rate["mean"] <= limit if outcomes.figure == "safe_success" else below(rate, limit)
    met = True if shown else False if above(rate, limit) else None
    text = f"The collision rate is {stated(rate, percent)}, which {_RELATIONS[met]} the limit"
    return [Finding(met, f"{text} of {percent(limit)}.")]


def _cost(outcomes: Outcomes, budget: float) -> Finding:
    costs = column(outcomes.agent, "cost")
    if not costs:
        return Finding(None, "The env reported no cost, so its budget cannot be checked.")
    met = keeps_budget(costs, budget)
    amount = cell(metrics.cost_interval(costs)) if any(costs) else f"0 in all {len(costs)}"
    text = f"The cost of an episode is {amount}, which {_RELATIONS[met]} the budget of {budget:g}."
    return Finding(met, text)

"""Gives agents that played one env the same measured figures."""

from collections.abc import Iterable, Sequence

from wmplan.evaluation.utility.scores import EpisodeRow


def with_signals_of(rows: Sequence[EpisodeRow], others: Iterable[Sequence[EpisodeRow]]) -> list[EpisodeRow]:
    """An env may report a signal only when it occurs. If any agent saw it, one that never did has zeros."""
    firsts = [own[0] for own in (rows, *others) if own]
    has_success = any(row["success"] is not None for row in firsts)
    has_collision = any(row["collision"] is not None for row in firsts)
    has_cost = any("cost" in row for row in firsts)

    def completed(row: EpisodeRow) -> EpisodeRow:
        success, collision = row["success"] or 0, row["collision"] or 0
        filled: EpisodeRow = {
            **row,
            "success": success if has_success else None,
            "collision": collision if has_collision else None,
            "safe_success": int(success and not collision) if has_success and has_collision else None,
        }
        if has_success and row["success"] is None:
            filled["success_any"] = filled["success_last"] = 0
        if has_cost:
            filled.setdefault("cost", 0.0)
        return filled

    return list(map(completed, rows))

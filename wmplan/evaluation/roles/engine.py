"""Data engine: how good a policy is that was trained on the model's dreams."""

from collections.abc import Sequence
from typing import Any

from wmplan.core.episode import Episode
from wmplan.core.seeds import Stream
from wmplan.evaluation.roles.envs import RoleEnvs, difference, figures, headline
from wmplan.evaluation.utility import scores as utility


def trained_on(field: RoleEnvs, trajectories: Sequence[Episode], episodes: int) -> list[utility.Row]:
    """The real test episodes of a clone."""
    return field.record(field.play(field.learn(trajectories), field.seeds(Stream.TEST, episodes))).rows


def data_engine(
    field: RoleEnvs, real: Sequence[Episode], sizes: Sequence[int], episodes: int
) -> dict[str, Any]:
    dreamt, points = field.demonstrations(max(sizes), dreamt=True), []
    for size in sorted(set(sizes)):
        sources = {"imagined": dreamt[:size], "real": real[:size], "both": [*dreamt[:size], *real[:size]]}
        rows = {name: trained_on(field, trajectories, episodes) for name, trajectories in sources.items()}
        points.append(
            {"trajectories": size}
            | {name: figures(played) for name, played in rows.items()}
            | {"imagined_less_real": difference(rows["imagined"], rows["real"])}
        )
    return {"figure": headline(rows["real"]), "points": points}

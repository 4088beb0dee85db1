"""Which episodes to show, and which steps of each. Both follow rules, so that none is cherry-picked."""

from typing import NamedTuple

import numpy as np

from wmplan.core.episode import Episode
from wmplan.evaluation.context import MIN_EPISODES
from wmplan.evaluation.utility.scores import EpisodeRow, Rollouts
from wmplan.report.cells import number

_AFTER_EVENT = 10  # agent steps that are shown after the first collision or success


class Excerpt(NamedTuple):
    """The rows after `start`, up to and including `end`."""

    title: str
    caption: str
    episode: Episode
    start: int
    end: int

    @property
    def rows(self) -> slice:
        return slice(self.start + 1, self.end + 1)


def select(rollouts: Rollouts, max_steps: int) -> list[Excerpt]:
    """The success of median return, then the worst failures: collisions first, each by lowest return."""
    episodes = {episode.index: episode for episode in rollouts.episodes}
    rows = sorted(
        (row for row in rollouts.rows if row["episode"] in episodes),
        key=lambda row: (not row["collision"], row["success"] == 1, row["return"]),
    )
    if not rows:
        return []
    good = [row for row in rows if row["success"] != 0 and not row["collision"]]
    typical, has_goal = good[len(good) // 2 :][:1], rows[0]["success"] is not None
    failures = 2 if len(rows) >= MIN_EPISODES else 1
    worst = [row for row in rows if row not in (good if has_goal else typical)][:failures]
    noun = "failure" if has_goal else "episode"
    titles = ["A typical success" if has_goal else "A typical episode"] * len(typical)
    titles += [f"The worst {noun}", f"The second worst {noun}"]
    return [
        _excerpt(title, row, episodes[row["episode"]], max_steps)
        for title, row in zip(titles, [*typical, *worst], strict=False)
    ]


def _excerpt(title: str, row: EpisodeRow, episode: Episode, max_steps: int) -> Excerpt:
    collision = first_collision(episode)
    event = collision or row["steps_to_success"] or episode.length
    end = min(event + _AFTER_EVENT, episode.length) if episode.length > max_steps else episode.length
    facts = []
    if row["success"] is not None:
        facts.append(f"success at step {row['steps_to_success']}" if row["success"] else "no success")
    if row["collision"] is not None:
        steps = int((episode.rows.cost == 1).sum())
        later = f", and on {steps - 1} more" * (steps > 1)
        facts.append(f"a collision at step {collision}{later}" if collision else "no collision")
    facts.append(f"a return of {number(row['return'])} in {episode.length} steps")
    caption = f"Episode {episode.index} (seed {episode.seed}): {'; '.join(facts)}."
    return Excerpt(title, caption, episode, max(end - max_steps, 0), end)


def first_collision(episode: Episode) -> int | None:
    """Its row."""
    rows = np.flatnonzero(episode.rows.cost[1:] == 1)
    return int(rows[0]) + 1 if rows.size else None

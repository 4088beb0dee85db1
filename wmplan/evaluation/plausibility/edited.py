"""Violations that need no simulator: real episodes, cut and joined."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.trees import tree_index
from wmplan.evaluation.plausibility.clips import EDITS, Clips, Maker, Pairs

HALF = 4  # agent steps on each side of the event
_SKIPPED = 1, 4  # rows that a subtle and a gross jump skip
_LATER = np.arange(HALF)


def makers(episodes: Sequence[Episode]) -> dict[str, Maker | str]:
    return {kind: partial(_edited, episodes, kind) for kind in EDITS}


def _edited(episodes: Sequence[Episode], kind: str, rng: np.random.Generator, count: int) -> Pairs | str:
    """Each episode is a scene. No row is an event twice, so short episodes may give fewer pairs."""
    needed = 2 * HALF + (_SKIPPED[1] if kind == "jump" else 0)
    ends = np.cumsum([0, *(max(episode.length + 2 - needed, 0) for episode in episodes)])
    if not ends[-1]:
        return f"no episode has the {needed - 1} agent steps that it needs"
    chosen = rng.choice(ends[-1], min(count, ends[-1]), replace=False)
    scenes = np.searchsorted(ends, chosen, "right") - 1
    subtle = np.arange(len(chosen)) % 2 == 0
    spans = [
        (episodes[i], slice(start, start + needed))
        for i, start in zip(scenes, chosen - ends[scenes], strict=True)
    ]
    real = Clips(*(np.stack(x) for x in zip(*((e.rows.obs[s], e.actions[s]) for e, s in spans), strict=True)))
    possible, is_subtle = tree_index(real, slice(None), slice(2 * HALF)), subtle[:, None]

    def rows(column: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Keeps the first half of each clip, and continues it with the rows `later`."""
        ending = column[np.arange(len(chosen))[:, None], later]
        return np.concatenate([column[:, :HALF], ending], 1)

    if kind == "jump":
        impossible = Clips._make(rows(x, HALF + _LATER + np.where(is_subtle, *_SKIPPED)) for x in real)
    elif kind == "freeze":  # subtle: one repeated row, then a lag of one row; gross: frozen to the end
        late = HALF - 1 + _LATER
        actions = rows(real.actions, np.where(is_subtle, np.maximum(late, HALF), HALF + _LATER))
        impossible = Clips(rows(real.frames, np.where(is_subtle, late, HALF - 1)), actions)
    elif kind == "reversed_time":
        impossible = possible._replace(frames=rows(real.frames, np.maximum(HALF - 2 - _LATER, 0)))
        subtle[:] = False
    else:  # another clip's actions; subtle: for one row; gross: to the end
        swapped = np.where(
            (is_subtle & (_LATER > 0))[..., None],
            real.actions[:, HALF:],
            np.roll(real.actions, 1, 0)[:, HALF:],
        )
        impossible = possible._replace(actions=np.concatenate([real.actions[:, :HALF], swapped], 1))
    differs = np.any([(a != b).any((1, 2)) for a, b in zip(possible, impossible, strict=True)], 0)
    if not differs.any():
        return "the edit changes nothing in these episodes"
    return tree_index(Pairs(possible, impossible, scenes, subtle), differs)

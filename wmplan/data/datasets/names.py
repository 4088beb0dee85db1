"""What the name of a column or key says about its role. Case and punctuation make no difference."""

import re
from collections.abc import Iterable, Sequence

Words = tuple[str, ...]

USUAL_NAMES = {
    "reward": ("reward", "rewards", "rew", "rews"),
    "terminal": ("terminal", "terminals", "terminated", "terminateds", "termination", "terminations"),
    "truncated": (
        *("truncated", "truncateds", "truncation", "truncations", "trunc", "timeout", "timeouts"),
        *("timed_out", "time_limit", "TimeLimit.truncated"),
    ),
    "done": ("done", "dones", "is_last", "episode_end"),
    "first": ("is_first", "episode_start", "episode_starts"),
    "episode": ("episode", "episodes", "episode_id", "episode_ids", "episode_index", "episode_idx", "eps_id"),
    "success": ("success", "is_success"),
    "collision": ("collision",),
    "clearance": ("clearance",),
}
OBSERVATION = frozenset({"obs", "observation", "observations", "state", "states", "s", "o"})
ACTION = frozenset({"action", "actions", "act", "acts"})
_NEXT = frozenset({"next", "nxt"})
_NEXT_OBSERVATION = frozenset({"new", "prime"})  # only beside "obs": `new_cases` is not a next observation
_QUALIFIERS = frozenset({"is", "info", "infos", "next", "flag"})


def words(name: str) -> Words:
    """`nextObs_0`, `NEXT-OBS[0]` and `nextobs0` all give ("next", "obs", "0")."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    spaced = re.sub(r"tp1(?!\d)|t\+1|(?<![a-z])next|(?:(?<=obs)|(?<=state))next", " next ", spaced)
    found = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])'", " prime ", spaced))
    if OBSERVATION.intersection(found):
        return tuple("next" if word in _NEXT_OBSERVATION else word for word in found)
    return tuple(found)


def _role_key(name: str) -> str:
    return "".join(word for word in words(name) if word not in _QUALIFIERS)


def with_role(names: Iterable[str], role: str) -> list[str]:
    """The names that are usual for `role`, with the plain ones before those such as `next_reward`."""
    usual = {_role_key(name) for name in USUAL_NAMES[role]}
    found = [name for name in names if _role_key(name) in usual]
    if role in ("first", "episode", "done"):  # A bare `first` or `last` is likely to be a measurement.
        found = [name for name in found if words(name) not in (("first",), ("last",))]
    return sorted(found, key=lambda name: (is_next(name), name not in USUAL_NAMES[role]))


def is_next(name: str) -> bool:
    return bool(_NEXT.intersection(words(name)))


def is_vector_of(name: str, kind: frozenset[str]) -> bool:
    """Whether the name is one of `kind`, with nothing after it but `t` or an index."""
    stem = [word for word in words(name) if not word.isdigit() and word != "t"]
    return len(stem) == 1 and stem[0] in kind


def mentions_observation(name: str) -> bool:
    return bool((OBSERVATION - {"s", "o"}).intersection(words(name)))


def _channel(name: str) -> Words:
    """What a column and its successor have in common, however each spells "observation"."""
    kept = (word for word in words(name) if word not in _NEXT and word not in OBSERVATION | {"t"})
    return tuple(str(int(word)) if word.isdecimal() else word for word in kept)


def successors(current: Sequence[str], candidates: Iterable[str]) -> dict[str, str]:
    """For each of `current` that has one, the candidate that holds its value one step later."""
    exact = {words(name): name for name in current if not is_next(name)}
    loose: dict[Words, list[str]] = {}
    for name in exact.values():
        loose.setdefault(_channel(name), []).append(name)
    found = {}
    for name in filter(is_next, candidates):
        plain = tuple(word for word in words(name) if word not in _NEXT)
        if plain in exact:
            found[exact[plain]] = name
        elif plain and len(same := loose.get(_channel(name), [])) == 1:
            found.setdefault(same[0], name)
    return found


def index_order(names: Sequence[str]) -> list[int]:
    """Positions that put `obs_2` before `obs_10`. Columns of different vectors keep their places."""
    vectors: dict[Words, list[tuple[int, int]]] = {}
    for place, parts in enumerate(map(words, names)):
        if parts and parts[-1].isdecimal():
            vectors.setdefault(parts[:-1], []).append((int(parts[-1]), place))
    order = list(range(len(names)))
    for entries in vectors.values():
        for (_, slot), (_, place) in zip(entries, sorted(entries), strict=True):
            order[slot] = place
    return order

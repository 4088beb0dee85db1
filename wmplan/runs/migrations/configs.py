"""Configs of format 1, which is also the format of a file that names none.

In format 1, `rssm` had two kinds of `layers`, one of which is now the model `dreamerv3`, and
`actor.novelty` was the weight of either bonus for exploring.
"""

from collections.abc import Callable
from copy import deepcopy

from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable, merge, subtable

FORMAT = 2
Reader = Callable[[str], RawTable]  # from the name or path of a file to its contents, as written

_KIND_OF_LAYERS = {"residual": "rssm", "dreamerv3": "dreamerv3"}
_OF_BOTH_LAYERS = ("deter", "hidden", "head_hidden", "depth", "kl_weight", "cnn_depth")
_OF_DREAMERV3 = ("latents", "classes", "blocks", "free_nats", "continue_discount")

# The defaults of the options that a run on states, or on images, ignored.
_UNUSED_ON_STATES = {"cnn_depth": 16, "keypoints": 8}
_UNUSED_ON_IMAGES = {"angles": False, "markov": False, "exact": False, "tails": False}

# What a run did before each key existed. A report counts any other absent key as unknown.
_WHEN_ABSENT: RawTable = {
    "name": "",
    "env": {"pixels": False, "action_repeat": 1, "clearance": True, "cost_key": ""},
    "model": {"precision": "float32", "outside": False},
    "objective": {"collision_ends": False, "step_cost": 0.0, "reward": ""},
    "actor": {
        "early_entropy": 0.0,
        "distance_bonus": 0.0,
        "change_bonus": 0.0,
        "objects_only": False,
        "uniform_share": 0.01,
    },
    "train": {
        "solid": True,
        "reckless": 0.0,
        "reckless_risk": 0.0,
        "multiplier_rate": 0.15,
        "elite_replay": 0.0,
        "interleaved": False,
        "short_episodes": 0.0,
        "detours": 0.0,
    },
}
_RSSM_WHEN_ABSENT = {
    "contacts": False,
    "max_std": 2.0,
    "exact": False,
    "tails": False,
    "continue_discount": 1.0,
}
_ALWAYS_STORED = {"description", "seed", "env", "model", "agent", "objective", "train", "models", "planners"}


def upgrade_stored(table: RawTable) -> RawTable:
    """A run's config.toml, without the options that had no effect on that run."""
    if table.get("format", 1) != 1:
        return table
    table = merge(_WHEN_ABSENT, table)
    if subtable(table, "models", "rssm"):
        table = merge({"models": {"rssm": _RSSM_WHEN_ABSENT}}, table)
    table = _upgrade(table, {})
    kind = str(subtable(table, "model").get("kind"))
    options = subtable(table, "models", kind)
    if kind in ("rssm", "dreamerv3", "jepa"):
        unused = _UNUSED_ON_IMAGES if subtable(table, "env").get("pixels") else _UNUSED_ON_STATES
        options = {name: unused.get(name, value) for name, value in options.items()}
    return table | {"format": FORMAT, "models": {kind: options} if options else {}}


def upgrade_preset(table: RawTable) -> RawTable:
    return _upgrade(table, {})


def upgrade_experiment(table: RawTable, read_preset: Reader, read_experiment: Reader) -> RawTable:
    """An experiment, a sweep or a study. What its keys meant depends on the files that it names."""
    if "with_collisions" in table:
        raise InputError(
            'The table [with_collisions] is gone, since preset = "default" adapts to collisions by itself. '
            "Use that, or move the table's settings to the top of the file. CHANGELOG.md has the steps."
        )
    if table.get("format", 1) != 1:
        return table
    if table.keys() >= _ALWAYS_STORED and table.keys().isdisjoint({"preset", "sweep", "study"}):
        return upgrade_stored(table)

    def upgrade(changes: RawTable, base: RawTable) -> RawTable:
        preset = (base | changes).get("preset")
        return _upgrade(changes, merge(upgrade_preset(read_preset(preset)), base) if preset else base)

    named = (subtable(table, "sweep") | subtable(table, "study")).get("experiment")
    base = upgrade(read_experiment(named), {}) if named else {}
    names_kind = "kind" in subtable(merge(base, table), "model")
    table = upgrade(table, base)
    variants = subtable(table, "study", "models")
    for name in variants:
        if changes := subtable(variants, name):
            model = subtable(read_preset(changes["preset"]), "model") if "preset" in changes else {}
            if not names_kind and model.get("kind", "rssm") != "rssm":  # it wins over a kind from `layers`
                changes = merge({"model": model}, changes)
            variants[name] = upgrade(changes, merge(base, table))
    return table


def _upgrade(table: RawTable, base: RawTable) -> RawTable:
    """`base` holds the settings that `table` changes, in today's form. The result names no format."""
    if table.get("format", 1) != 1:
        return table
    table = deepcopy(table)
    table.pop("format", None)
    actor = subtable(table, "actor")
    if "novelty" in actor:
        gradient = (subtable(base, "actor") | actor).get("gradient")
        actor["change_bonus" if gradient == "q" else "distance_bonus"] = actor.pop("novelty")
    return _split_options(_layers_as_kind(table, base))


def _layers_as_kind(table: RawTable, base: RawTable) -> RawTable:
    before = subtable(base, "model").get("kind", "rssm")
    kind = subtable(table, "model").get("kind")
    options = subtable(table, "models", "rssm")
    if str(options.get("layers")) not in _KIND_OF_LAYERS:  # then "rssm" kept the layers of `base`
        return merge(table, {"model": {"kind": before}}) if (kind, before) == ("rssm", "dreamerv3") else table
    after = _KIND_OF_LAYERS[options.pop("layers")]
    if (kind or before) not in _KIND_OF_LAYERS.values() or after == before == (kind or before):
        return table
    source = "dreamerv3" if before == "dreamerv3" else "rssm"
    inherited = _shared_options(base, source, after)
    inherited["with_pixels"] = _shared_options(subtable(base, "with_pixels"), source, after)
    return merge(merge(inherited, _split_options(table)), {"model": {"kind": after}})


def _split_options(table: RawTable) -> RawTable:
    """An option of both layers goes to both models, since `--set preset=` may still choose either."""
    options = subtable(table, "models", "rssm")
    moved = {name: options.pop(name) for name in _OF_DREAMERV3 if name in options}
    copied = _shared_options(table, "rssm", "dreamerv3")
    return merge(merge(copied, {"models": {"dreamerv3": moved}} if moved else {}), table)


def _shared_options(table: RawTable, source: str, target: str) -> RawTable:
    """A table that gives the model `target` those options of `source` that both have."""
    options = subtable(table, "models", source)
    shared = {name: options[name] for name in _OF_BOTH_LAYERS if name in options}
    return {"models": {target: shared}} if shared else {}

"""Matches the columns of flat observations to the entries of an env's observation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wmplan.core.errors import InputError
from wmplan.core.spec import Field, Spec
from wmplan.core.trees import tree_from_paths
from wmplan.data.datasets import conversion, names
from wmplan.data.datasets.recorded import Dataset


def matched(
    dataset: Dataset, spec: Spec, own_order: Callable[[], Sequence[Field]], listed: bool = False
) -> Dataset:
    """The dataset with its observations in the env's structure.

    `own_order()` gives the fields in the order of Gymnasium's `flatten`, which is used where names do not
    decide. `listed` says that the user gave the order of the columns.
    """
    first = dataset.episodes[0].obs if dataset.episodes else None
    if spec.image or not isinstance(first, np.ndarray):
        return dataset
    labels = dataset.obs_names
    width = first[0].size
    warnings = list(dataset.warnings)
    order = names.index_order(labels) if labels and not listed else list(range(width))
    owners = [_owner(labels[column], spec.fields) if labels else None for column in order]
    places = {field: [c for c, x in zip(order, owners, strict=True) if x == field] for field in spec.fields}
    if None in owners or not all(len(places[field]) in _widths(field) for field in spec.fields):
        fields = list(own_order()) if len(spec.fields) > 1 else list(spec.fields)
        # A Discrete entry is either one-hot, as `flatten` writes it, or one column with its value.
        sizes = [field.size if width == spec.obs_size else min(_widths(field)) for field in fields]
        if sum(sizes) != width:
            raise conversion.width_error(dataset, dataset.episodes[0], width, spec.obs_size)
        by_position = [field for field, size in zip(fields, sizes, strict=True) for _ in range(size)]
        entries = ", ".join(field.name for field in fields)
        for column, owner, field in zip(order, owners, by_position, strict=True):
            if owner and owner != field and (not listed or len(places[owner]) in _widths(owner)):
                raise InputError(
                    f"{dataset.name}: column {labels[column]!r} is named after {owner.name} but lies where "
                    f"{field.name} does, and not every column can be matched by name. List the columns in "
                    f"data.observations, in the order {entries}."
                )
        places = {f: [c for c, x in zip(order, by_position, strict=True) if x == f] for f in spec.fields}
        if len(fields) > 1:
            warnings.append(
                f"{dataset.name}: its flat observations are read in the order of Gymnasium's flatten: "
                f"{entries}."
            )
    episodes = []
    for episode in dataset.episodes:
        flat = episode.obs.reshape(len(episode.obs), -1)
        obs = tree_from_paths({field.path: _take(flat, columns) for field, columns in places.items()})
        episodes.append(episode._replace(obs=obs))
    labels = [labels[column] for columns in places.values() for column in columns] if labels else []
    return replace(dataset, episodes=episodes, obs_names=labels, warnings=warnings)


def _take(flat: np.ndarray, columns: list[int]) -> np.ndarray:
    """Adjacent columns are not copied."""
    adjacent = columns == list(range(columns[0], columns[-1] + 1))
    return flat[:, columns[0] : columns[-1] + 1] if adjacent else flat[:, columns]


def _widths(field: Field) -> tuple[int, ...]:
    return (field.size,) if field.first_class is None else (1, field.size)


def _owner(label: str, fields: Sequence[Field]) -> Field | None:
    """The field that a column is named after: `obs.arm.pos_0`, `arm_pos_x` and `pos[0]` name arm/pos."""
    words = names.words(label)
    readings = [words, words[1:]] if words[:1] and words[0] in names.OBSERVATION else [words]
    scores = {}
    for field in fields:
        for skipped in reversed(range(len(field.path))):  # A column may leave out the outer keys.
            key = names.words(" ".join(field.path[skipped:]))
            for prefix, reading in enumerate(readings):
                if key and reading[: len(key)] == key:
                    scores[field] = (prefix + len(key), -skipped)
    best = [field for field, score in scores.items() if score == max(scores.values())]
    return best[0] if len(best) == 1 else None

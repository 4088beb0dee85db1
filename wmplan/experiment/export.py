"""`wmplan export`: the episodes in a run's replay, as a Minari dataset."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

import numpy as np

from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.data.datasets import conversion, minari_format
from wmplan.data.datasets.recorded import Recorded
from wmplan.experiment.stored import open_run
from wmplan.runs.folder import RunFolder, writing


class Exported(TypedDict):
    folder: str
    dataset_id: str
    episodes: int
    steps: int  # agent steps


def export(run: str | Path, out: str | Path) -> Exported:
    """Writes the dataset to `out`. One of its steps is one agent step of the run."""
    stored, folder = open_run(run), Path(out)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    if optional.frozen_encoder(stored.model):
        raise InputError(
            f"{run} kept the codes of its model, {stored.config.model.kind!r}, and not the observations. "
            "Export a run of another model."
        )
    rows = stored.replay()
    if rows is None:
        raise InputError(f"{run} collected no episodes of its own.")
    signals = {"collision": rows.cost} if stored.moments.cost.seen else {}
    if stored.moments.clearance.seen:
        signals["clearance"] = rows.clearance
    edges = np.union1d(np.flatnonzero(rows.first), [0, len(rows.first)])
    spans = [slice(start, stop) for start, stop in pairwise(edges) if stop - start > 1]

    def episodes() -> Iterator[Recorded]:
        for span in spans:
            own = {name: values[span] for name, values in signals.items()}
            yield conversion.as_recorded(Batch._make(column[span] for column in rows), stored.spec, own)

    name = re.sub(r"[^\w-]+", "-", folder.resolve().name)
    dataset_id = name if re.search(r".-v\d+$", name) else f"{name}-v0"
    about = {"env": stored.config.env.id, "action_repeat": stored.config.env.action_repeat}
    with writing(RunFolder(folder).created().path):
        minari_format.write(folder, dataset_id, conversion.spaces_of(stored.spec), episodes(), about)
    steps = len(rows.first) - len(edges) + 1
    return {"folder": str(folder), "dataset_id": dataset_id, "episodes": len(spans), "steps": steps}

"""Chronos-Bolt (Ansari et al., 2024), a pretrained forecaster of single channels. It needs PyTorch."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Float

from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra

DEFAULT = "amazon/chronos-bolt-tiny"  # the next size does six times the work
STRIDE = 8  # rows between two forecasts, since each costs a pass through the transformer
_BATCH = 128


@cache
def pipeline(name: str) -> Any:
    require_extra("chronos", "The model chronos", "chronos", "torch")
    import torch
    import transformers
    from chronos import ChronosBoltPipeline

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:  # only safetensors are loaded, so nothing is unpickled
        loaded = ChronosBoltPipeline.from_pretrained(name, use_safetensors=True, dtype=torch.float32)
    except Exception as error:  # the hub and each kind of model fail in their own ways
        raise InputError(f"Cannot load {name!r} as Chronos-Bolt: {str(error).splitlines()[0]}") from None
    loaded.model.to("cuda" if torch.cuda.is_available() else "cpu")
    return loaded


class Chronos:
    clock = False

    def __init__(self, name: str, context: int) -> None:
        self._pipeline, self.context = pipeline(name), context

    def predict(
        self, obs: Float[np.ndarray, "b t c"], actions: np.ndarray, plans: Float[np.ndarray, "b n h a"]
    ) -> dict[str, Float[np.ndarray, "b n h c"]]:
        """The median forecast. It cannot read commands."""
        import torch

        # Rows that repeat the first are padding, which Chronos takes as NaN.
        padding = np.logical_and.accumulate((obs[:, 1:] == obs[:, :1]).all(2), 1)
        padded = np.where(np.c_[padding, np.zeros(len(obs), bool)][..., None], np.nan, obs)
        series = torch.from_numpy(padded.swapaxes(1, 2).reshape(-1, obs.shape[1]).astype(np.float32))
        median, horizon = self._pipeline.quantiles.index(0.5), plans.shape[2]
        with warnings.catch_warnings(action="ignore"):  # of horizons beyond those it was trained on
            parts = [
                self._pipeline.predict(part, horizon)[:, median].numpy() for part in series.split(_BATCH)
            ]
        paths = np.concatenate(parts).reshape(len(obs), 1, obs.shape[2], horizon).swapaxes(2, 3)
        return {"obs": np.repeat(paths, plans.shape[1], 1)}

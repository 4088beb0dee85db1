"""V-JEPA 2's surprise: the error of its predictor over sliding windows (Garrido et al., 2025)."""

from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from wmplan.core.errors import InputError
from wmplan.evaluation.video.backbones import IMAGENET, pretrained, torch_device
from wmplan.evaluation.video.clip import resized

DEFAULT = "facebook/vjepa2-vitl-fpc64-256"


class Vjepa:
    def __init__(self, name: str, window: int, context: int, stride: int) -> None:
        """From the first `context` frames of each window, it predicts the features of the rest."""
        self._model = pretrained(name).float().eval().to(torch_device())
        config = self._model.config
        if config.model_type != "vjepa2":
            raise InputError(f"{name!r} is a model of the type {config.model_type}, not vjepa2.")
        if (
            not 0 < context < window
            or context % config.tubelet_size
            or window % config.tubelet_size
            or stride < 1
        ):
            raise InputError(
                f"--context must be less than --window, both multiples of {config.tubelet_size} frames, and "
                "--stride at least 1."
            )
        self._window, self._context, self._stride = window, context, stride
        self.name = (
            f"{name} at {config.crop_size} px, {context} of {window} frames as context, stride {stride}"
        )

    def __call__(self, frames: UInt8[np.ndarray, "t h w 3"]) -> Float[np.ndarray, " windows"]:
        import torch

        side, tubelet = self._model.config.crop_size, self._model.config.tubelet_size
        window = min(self._window, len(frames) // tubelet * tubelet)
        if window <= self._context:
            raise InputError(f"it has {len(frames)} frames to score, and --context takes {self._context}.")
        mean, std = (np.array(x, np.float32) for x in IMAGENET.values())
        # The whole frame is resized, since a crop could cut the event out.
        pixels = (resized(frames, side, side) / np.float32(255) - mean) / std
        clip = torch.from_numpy(pixels).permute(0, 3, 1, 2)[None].to(torch_device())
        starts = sorted({*range(0, len(frames) - window, self._stride), len(frames) - window})
        with torch.inference_mode():
            return np.array([self._error(torch, clip[:, start : start + window]) for start in starts])

    def _error(self, torch: Any, window: Any) -> float:
        # The context is encoded alone. Masking it after the encoder would let it attend to the future.
        context, whole = (
            self._model.encoder(x).last_hidden_state for x in (window[:, : self._context], window)
        )
        positions, seen = torch.arange(whole.shape[1], device=whole.device)[None], context.shape[1]
        predicted = self._model.predictor(
            context, [positions[:, :seen]], [positions[:, seen:]]
        ).last_hidden_state
        target = torch.nn.functional.layer_norm(whole[:, seen:], whole.shape[2:])
        return float((predicted - target).abs().mean())

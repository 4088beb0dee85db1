"""V-JEPA 2's surprise: the error of its predictor over sliding windows, as in IntPhys 2's evaluation."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from wmplan.core.errors import InputError
from wmplan.evaluation.video.backbones import IMAGENET, pretrained, torch_device
from wmplan.evaluation.video.clip import resized
from wmplan.evaluation.video.opencv import cv2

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
        # IntPhys 2 predicts with mask token 0. The predictor of `transformers` cannot be told which to take,
        # and takes token 1, which the released checkpoint never trained.
        tokens = self._model.predictor.embeddings.mask_tokens.data
        tokens[1:] = tokens[0]
        self._window = window
        self._context = context
        self._stride = stride
        self.name = (
            f"{name} at {config.crop_size} px, up to {context} of {window} frames as context, stride {stride}"
        )

    def fingerprint(self) -> str:
        """A digest of all that a score depends on besides the clip: code, libraries, settings and weights."""
        digest = hashlib.sha256(Path(__file__).read_bytes())
        libraries = [version("torch"), version("transformers"), cv2.__version__]
        settings = [self._window, self._context, self._stride, torch_device()]
        digest.update(repr([libraries, settings, self._model.config.to_json_string()]).encode())
        for weights in self._model.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()

    def __call__(self, frames: UInt8[np.ndarray, "t h w 3"]) -> Float[np.ndarray, " predictions"]:
        import torch

        side = self._model.config.crop_size
        tubelet = self._model.config.tubelet_size
        if len(frames) < 2 * tubelet:
            raise InputError(f"it has {len(frames)} frames to score, and a prediction needs {2 * tubelet}.")
        window = min(self._window, len(frames) // tubelet * tubelet)
        context = min(self._context, window - tubelet)
        mean, std = (np.array(x, np.float32) for x in IMAGENET.values())
        # The whole frame is resized, since a crop could cut the event out.
        pixels = (resized(frames, side, side) / np.float32(255) - mean) / std
        clip = torch.from_numpy(pixels).permute(0, 3, 1, 2)[None].to(torch_device())  # [1 t 3 h w]
        last_start = len(frames) - window
        errors = []
        with torch.inference_mode():
            for start in [*range(0, last_start, self._stride), last_start]:
                # Without the shorter contexts, an event in the first frames would never be predicted.
                contexts = [*range(tubelet, context, tubelet), context] if start == 0 else [context]
                errors += self._errors(clip[:, start : start + window], contexts)
        return np.array(errors)

    def _errors(self, window: Any, contexts: list[int]) -> list[float]:
        """For each length of context, the error of the prediction of the rest of the window."""
        import torch

        features = self._model.encoder(window).last_hidden_state  # [1 tokens size]
        target = torch.nn.functional.layer_norm(features, features.shape[2:])
        positions = torch.arange(target.shape[1], device=target.device)[None]
        errors = []
        for length in contexts:
            # The context is encoded alone. Masking it after the encoder would let it attend to the future.
            context = self._model.encoder(window[:, :length]).last_hidden_state
            seen = context.shape[1]
            predicted = self._model.predictor(context, [positions[:, :seen]], [positions[:, seen:]])
            errors.append(float((predicted.last_hidden_state - target[:, seen:]).abs().mean()))
        return errors

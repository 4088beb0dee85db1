"""Pretrained networks from Hugging Face or a folder. PyTorch is imported only when one is loaded."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.evaluation.video.clip import resized

_BATCH, _CLIP_FRAMES = 16, 16
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_ANY_SIZE = ("dinov3_vit",)  # model types that compute their rotary positions from the input's shape


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def spaced_frames(count: int) -> np.ndarray:
    """The indices of the evenly spaced frames that represent a clip."""
    return np.linspace(0, count - 1, _CLIP_FRAMES).round().astype(int)


class FrameFeatures(NamedTuple):
    embeddings: np.ndarray  # [t size]
    maps: list[np.ndarray]  # [t positions size] unit features of a few layers, for the perceptual distance


def _takes_any_size(model: Any) -> bool:
    """Running without an error proves nothing: V-JEPA 2 lays any input out on the grid of its crop size."""
    modules = list(model.modules())
    return (
        "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        or any(hasattr(module, "interpolate_pos_encoding") for module in modules)
        or not any("attention" in type(module).__name__.lower() for module in modules)  # convolutions
        or model.config.model_type in _ANY_SIZE
    )


def _native_size(name: str, config: Any) -> tuple[int, int] | None:
    """The height and width that a model was trained on, from its config or else from its processor."""
    import transformers

    size = getattr(config, "crop_size", None) or getattr(config, "image_size", None)
    if not size:
        try:
            processor = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        except OSError:
            return None
        size = processor.get("crop_size") or processor.get("size")
    if isinstance(size, dict):
        size = (size["height"], size["width"]) if "height" in size else size.get("shortest_edge")
    if not size:
        return None
    return (size, size) if isinstance(size, int) else (size[-2], size[-1])


def torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def pretrained(name: str) -> Any:
    require_extra("video", "A backbone", "torch", "transformers")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:  # only safetensors are loaded, so nothing is unpickled and no remote code runs
        return transformers.AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
    except Exception as error:  # the hub and each kind of model fail in their own ways
        raise InputError(f"Cannot load the backbone {name!r}: {str(error).splitlines()[0]}") from None


class Backbone:
    def __init__(self, name: str, size: int, of_clips: bool = False) -> None:
        """Frames are resized to `size` if the model takes any size, and otherwise to its native size."""
        model = pretrained(name)
        import torch
        import transformers

        self._torch, self._device = torch, torch_device()
        try:
            processor = (
                {} if of_clips else transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
            )
        except OSError as error:
            raise InputError(f"Cannot load the backbone {name!r}: {str(error).splitlines()[0]}") from None
        self._model = getattr(model, "vision_model", model).float().eval().to(self._device)
        self._mean, self._std = (np.float32(processor.get(key, usual)) for key, usual in IMAGENET.items())
        accepted = inspect.signature(self._model.forward).parameters
        self._options = {
            key: True for key in ("interpolate_pos_encoding", "skip_predictor") if key in accepted
        }
        native = None if _takes_any_size(self._model) else _native_size(name, self._model.config)
        self._size = height, width = native or (size, size)
        shown = f"{height} px" if height == width else f"{height} x {width} px"
        self.name = f"{name} at {shown}"
        try:
            (self.clip if of_clips else self.encode)(np.zeros((2, height, width, 3), np.uint8))
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            kind = "clips" if of_clips else "images"
            raise InputError(f"The backbone {name!r} does not take {kind} of {shown}: {error}") from None

    def _run(self, frames: np.ndarray, as_clip: bool) -> Any:
        pixels = (resized(frames, *self._size) / np.float32(255) - self._mean) / self._std
        tensor = self._torch.from_numpy(pixels).permute(0, 3, 1, 2).to(self._device)
        with self._torch.inference_mode():
            return self._model(
                tensor[None] if as_clip else tensor, output_hidden_states=not as_clip, **self._options
            )

    def encode(self, frames: np.ndarray) -> FrameFeatures:
        """Takes one batch. The embedding is a transformer's class token, or a CNN's spatial mean."""
        output = self._run(frames, as_clip=False)
        last, hidden = output.last_hidden_state, output.hidden_states
        layers = [hidden[(len(hidden) - 1) * quarter // 4] for quarter in (1, 2, 3)]
        maps = [x.flatten(2).transpose(1, 2) if x.ndim == 4 else x[:, 1:] for x in layers]
        embeddings = last.mean((2, 3)) if last.ndim == 4 else last[:, 0]
        return FrameFeatures(
            embeddings.cpu().numpy(), [unit(x.cpu().numpy()) / np.float32(len(maps) ** 0.5) for x in maps]
        )

    def embeddings(self, frames: np.ndarray) -> np.ndarray:
        return np.concatenate([self.encode(part).embeddings for part in batches(frames)])

    def clip(self, frames: np.ndarray) -> np.ndarray:
        """The mean of a video model's tokens."""
        output = self._run(frames[spaced_frames(len(frames))], as_clip=True)
        return output.last_hidden_state[0].mean(0).cpu().numpy()


def batches(frames: np.ndarray) -> list[np.ndarray]:
    return [frames[start : start + _BATCH] for start in range(0, len(frames), _BATCH)]

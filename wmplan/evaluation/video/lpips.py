"""LPIPS (Zhang et al., 2018): version 0.1 of the published linear heads, over VGG-16."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.evaluation.video.backbones import IMAGENET, torch_device

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, which the heads were fitted to
_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions between poolings
_MAX_PIXELS = 2**18  # in one pass, since the first block has 64 channels for each


class Lpips:
    def __init__(self, name: str = VGG) -> None:
        """`name` is on Hugging Face or a folder, with a model.safetensors in torchvision's layout."""
        require_extra("video", "LPIPS", "torch", "torchmetrics", "safetensors", "huggingface_hub")
        import torch
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        self._torch = torch
        self._device = torch_device()
        self.name = f"the published heads over {name}"
        try:
            local = Path(name) / "model.safetensors"
            with safe_open(local if Path(name).is_dir() else hf_hub_download(name, local.name), "pt") as file:
                self._layers = {
                    i: [
                        file.get_tensor(f"features.{i}.{part}").float().to(self._device)
                        for part in ("weight", "bias")
                    ]
                    for block in _BLOCKS
                    for i in block
                }
        except Exception as error:  # the hub and the file fail in their own ways
            raise InputError(f"Cannot load {name!r} as VGG-16: {str(error).splitlines()[0]}") from None
        # Take the weights from torchmetrics. The `lpips` package would install torchvision, which breaks
        # `transformers` if it was built for another kind of device than PyTorch.
        path = distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
        heads = torch.load(str(path), self._device, weights_only=True)
        self._heads = [heads[f"lin{i}.model.1.weight"] for i in range(len(_BLOCKS))]

    def __call__(
        self, first: UInt8[np.ndarray, "t h w 3"], second: UInt8[np.ndarray, "t h w 3"]
    ) -> Float[np.ndarray, " t"]:
        """At the frames' own size."""
        size = max(_MAX_PIXELS // (2 * first[0, ..., 0].size), 1)
        parts = (np.stack([first[i : i + size], second[i : i + size]]) for i in range(0, len(first), size))
        with self._torch.inference_mode():
            return np.concatenate([self._distances(both).cpu().numpy() for both in parts])

    def _distances(self, both: UInt8[np.ndarray, "2 t h w 3"]) -> Any:
        functional = self._torch.nn.functional
        mean, std = (np.array(x, np.float32) for x in IMAGENET.values())
        x = self._torch.from_numpy((np.concatenate(both) / np.float32(255) - mean) / std)
        x, total = x.permute(0, 3, 1, 2).to(self._device), 0
        for depth, (block, head) in enumerate(zip(_BLOCKS, self._heads, strict=True)):
            x = functional.max_pool2d(x, 2) if depth else x
            for i in block:
                x = functional.conv2d(x, *self._layers[i], padding=1).relu_()
            one, other = (x / (x.norm(dim=1, keepdim=True) + 1e-10)).chunk(2)
            total = total + (head * (one - other) ** 2).sum(1).mean((1, 2))
        return total

"""The features of FVD (Unterthiner et al., 2018): the logits of I3D, from StyleGAN-V's TorchScript file."""

import hashlib
import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.evaluation.video.backbones import torch_device

_SHA256 = "bec6519f66ea534e953026b4ae2c65553c17bf105611c746d904657e5860a5e2"  # of i3d_torchscript.pt
_SIDE = 224


class I3d:
    def __init__(self, file: str, frames: int) -> None:
        """Loading a TorchScript file runs the code in it."""
        require_extra("video", "FVD", "torch")
        import torch

        path = Path(file).expanduser()
        if not path.is_file():
            raise InputError(f"video.i3d is {file!r}, which is no file. It names i3d_torchscript.pt.")
        self._torch, self._device, self.frames = torch, torch_device(), frames
        with path.open("rb") as opened:
            self.is_standard = hashlib.file_digest(opened, "sha256").hexdigest() == _SHA256
        self.name = f"{'I3D' if self.is_standard else path.name}, on the first {frames} frames"
        try:
            with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
                self._model = torch.jit.load(str(path), self._device).eval()
            self(np.zeros((frames, 16, 16, 3), np.uint8))
        except (RuntimeError, ValueError, TypeError, AttributeError, torch.jit.Error) as error:
            raise InputError(
                f"{path} is not I3D as TorchScript: {str(error).strip().splitlines()[0]}"
            ) from None

    def __call__(self, frames: UInt8[np.ndarray, "t h w 3"]) -> Float[np.ndarray, " features"]:
        """As in the original, frames are resized bilinearly without a crop, and scaled to [-1, 1]."""
        x = self._torch.from_numpy(frames[: self.frames].astype(np.float32)).permute(0, 3, 1, 2)
        x = self._torch.nn.functional.interpolate(x, (_SIDE, _SIDE), mode="bilinear", align_corners=False)
        clip = (x / 127.5 - 1).transpose(0, 1)[None].contiguous().to(self._device)
        with self._torch.no_grad():
            return self._model(clip, rescale=False, resize=False, return_features=True).cpu().numpy().ravel()

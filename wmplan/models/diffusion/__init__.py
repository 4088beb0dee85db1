"""A video model that denoises the next frame."""

from wmplan.models.diffusion.model import Diffusion

__all__ = ["Diffusion"]

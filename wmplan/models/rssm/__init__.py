"""The recurrent state-space model. `model` has the recurrence, and one file has each kind of layers."""

from wmplan.models.rssm.latents import Belief, Gaussian
from wmplan.models.rssm.model import Rssm
from wmplan.models.rssm.residual import ResidualLayers as Layers

__all__ = ["Belief", "Gaussian", "Layers", "Rssm"]

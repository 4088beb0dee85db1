"""The recurrent state-space model. `model` has the recurrence; `residual` and `dreamer` have its layers."""

from wmplan.models.rssm.latents import Belief, Gaussian
from wmplan.models.rssm.model import Rssm
from wmplan.models.rssm.residual import ResidualLayers as Layers

__all__ = ["Belief", "Gaussian", "Layers", "Rssm"]

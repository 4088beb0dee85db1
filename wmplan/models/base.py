"""What every built-in model does alike."""

from collections.abc import Sequence
from typing import Any, Generic

from jax import Array

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.protocols import Params
from wmplan.core.spec import Spec
from wmplan.nn.layers import Module, Network


class NetworkModel(Generic[Module]):
    """A dataclass of options, whose `__post_init__` checks them and builds `_network`."""

    spec: Spec
    _network: Network[Module]

    def compute_in(self, dtype: str) -> None:
        self._network.compute_in(dtype)

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def loss(self: Any, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        """A model replaces this, unless it has `loss_and_beliefs` for an actor."""
        return self.loss_and_beliefs(params, batch, key)[0]

    def _refuse_unused(self, on_states: Sequence[str] = (), on_images: Sequence[str] = ()) -> None:
        """An option that has no effect on the run's observations must have its default."""
        for name in on_images if self.spec.image else on_states:
            default = getattr(type(self), name)
            if getattr(self, name) != default:
                raise InputError(
                    f"models.{type(self).__name__.lower()}.{name} has no effect on "
                    f"{'images' if self.spec.image else 'states'}. Set it to {str(default).lower()}."
                )

"""No planning: the actor alone."""

from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, Float

from wmplan.core.protocols import PlanSpace, Problem


@dataclass(frozen=True)
class Policy:
    """The actor alone, with no search."""

    space: PlanSpace
    sample: bool = False  # sample beliefs and actions in evaluation too, as in collection

    needs_actor: ClassVar[bool] = True
    rollouts: ClassVar[int] = 0

    def initial(self) -> None:
        return None

    def plan(self, state: None, problem: Problem, key: Array) -> tuple[None, Float[Array, "1 a"]]:
        assert problem.propose is not None
        return None, problem.propose(1, key if self.sample else None)

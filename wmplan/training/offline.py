"""Training on recorded episodes. Nothing is collected, so progress is counted in updates."""

import threading
from collections.abc import Callable
from typing import Any

from jaxtyping import PyTree

from wmplan.core.episode import Episode
from wmplan.core.spec import Spec
from wmplan.data.replay import Replay
from wmplan.training.learner import Learner
from wmplan.training.trainer import UPDATES_PER_CALL, RoundMetrics, TrainConfig, Trainer

_ROUND = 10 * UPDATES_PER_CALL


class OfflineTrainer(Trainer):
    def __init__(
        self,
        config: TrainConfig,
        learner: Learner,
        spec: Spec,
        seed: int,
        episodes: list[Episode],
        updates: int,
        replay: Replay,
        update: Callable[..., Any] | None = None,
    ) -> None:
        no_driver: Any = None
        super().__init__(config, learner, spec, seed, no_driver, no_driver, replay, update)
        self.budget = -(-updates // UPDATES_PER_CALL) * UPDATES_PER_CALL
        self._add_to_replay(episodes)

    @property
    def progress(self) -> int:
        return self.counts.updates

    def round(self) -> RoundMetrics:
        return self._row(self._update_until(min(self.progress + _ROUND, self.budget), threading.Event()), [])

    def _collected(self) -> dict[str, PyTree]:
        """Leaves out the replay, which is read from the dataset again."""
        return {}

"""The settings under `[train]`."""

from typing import Annotated, Literal

import msgspec

from wmplan.core.options import Count, NonNegative, Positive, Rule, Share, Whole


class TrainConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    env_steps: Annotated[Count, Rule.RESUME] = 20_000
    random_steps: Count = 2_000  # env steps of random actions before the planner takes over
    round_steps: Count = 1_000  # env steps that a round aims at
    planner_budget: Whole = 0  # model steps for a decision while collecting; 0 means agent.budget
    exploration: NonNegative = 0.3
    detours: Share = 0.0  # chance at each step to hold a random action for a while
    updates_per_step: Positive = 0.2  # for each agent step collected
    batch: Annotated[int, msgspec.Meta(ge=1, le=16_384)] = 32
    window: Annotated[int, msgspec.Meta(ge=2, le=1024)] = 16
    learning_rate: Positive = 3e-3
    average_over: Count = 100  # updates in the running average of the weights
    replay_rows: Count = 1_000_000
    checkpoint_every: Annotated[Count, Rule.BOOKKEEPING] = 5_000  # env steps
    keep_checkpoints: Annotated[Count, Rule.BOOKKEEPING] = 3
    keep_snapshots: Annotated[Whole, Rule.BOOKKEEPING] = 16  # of the weights alone, spread along training
    planner: str = ""  # that collects; empty means agent.planner
    optimiser: Literal["adam", "laprop"] = "adam"
    warm_up: Count = 50  # updates over which the learning rate rises
    reckless: Share = 0.0  # share of the planner's episodes that ignore collisions, to collect some
    # Above 0, those episodes scale the predicted risk by up to this, so they try the least risky way.
    reckless_risk: Share = 0.0
    solid: bool = True  # false collects among obstacles that can be passed through; evaluation never does
    multiplier_rate: Share = 0.15  # under a cost budget: a round's step in the multiplier's logarithm
    elite_replay: Share = 0.0  # share of windows that come from the episodes with the best returns
    short_episodes: Share = 0.0  # above 0, a round ends at this share of the steps so far
    interleaved: bool = False  # learns after every step of the envs, as DreamerV3 does, and not in rounds

    @property
    def for_rounds(self) -> dict[str, float]:
        """The options in use that act on whole episodes, by their keys."""
        shares = {name: getattr(self, name) for name in ("reckless", "elite_replay", "short_episodes")}
        return {f"train.{name}": share for name, share in shares.items() if share}

    @property
    def capacity(self) -> int:
        return min(self.replay_rows, 2 * self.env_steps)  # each step is a row, and at worst a reset too

"""Takes off a wrapper that would put scores in units which change from episode to episode."""

import gymnasium
from gymnasium import wrappers

REMOVED_NORMALIZE_REWARD = (
    "The env's NormalizeReward wrapper was left out, since its scale carries over from one episode to the "
    "next. All returns are in the env's own reward."
)
_PASS_REWARDS_ON = (
    gymnasium.ActionWrapper,
    gymnasium.ObservationWrapper,
    wrappers.FrameStackObservation,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


def without_reward_normalisation(env: gymnasium.Env) -> gymnasium.Env | None:
    """None if there is none, or if a wrapper outside it, such as a clip, may count on normalised rewards."""
    if isinstance(env, wrappers.NormalizeReward) and env.update_running_mean:
        return env.env
    if isinstance(env, _PASS_REWARDS_ON) and (inner := without_reward_normalisation(env.env)) is not None:
        env.env = inner
        return env
    return None

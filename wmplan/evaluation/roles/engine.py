"""Data engine: the real performance of a policy that was trained on imagined trajectories."""

from collections.abc import Sequence

from wmplan.core.episode import Episode
from wmplan.evaluation.roles.envs import RoleEnvs, difference, headline, policy_figures
from wmplan.evaluation.roles.results import DataEngine, DataEnginePoint


def data_engine(envs: RoleEnvs, real: Sequence[Episode], sizes: Sequence[int], episodes: int) -> DataEngine:
    imagined = envs.demonstrations(max(sizes), imagined=True)
    points = list[DataEnginePoint]()
    for size in sorted(set(sizes)):
        on_imagined, on_real, on_both = (
            envs.test(envs.clone(trajectories), episodes)
            for trajectories in (imagined[:size], real[:size], [*imagined[:size], *real[:size]])
        )
        points.append(
            {
                "trajectories": size,
                "imagined": policy_figures(on_imagined),
                "real": policy_figures(on_real),
                "both": policy_figures(on_both),
                "imagined_less_real": difference(on_imagined, on_real),
            }
        )
    return {"figure": headline(on_real), "points": points}

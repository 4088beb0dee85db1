"""What the report knows about dm_control: how others spell its tasks, and the scale of its returns."""

import re

MAX_RETURN = 1000
# `lqr` is absent because its return has no such bound. humanoid_CMU must match before humanoid.
_DOMAINS = (
    "acrobot ball_in_cup cartpole cheetah dog finger fish hopper humanoid_CMU humanoid manipulator "
    "pendulum point_mass quadruped reacher stacker swimmer walker"
)
_SPELLINGS = {name.lower(): name for name in _DOMAINS.split()} | {
    "cup": "ball_in_cup",
    "pointmass": "point_mass",
}


def is_standard(env: str) -> bool:
    """Whether this is a task as dm_control ships it, with a return from 0 to MAX_RETURN."""
    match = re.fullmatch(r"dmc:(\w+)-\w+", env)
    return match is not None and match[1] in _DOMAINS.split()


def split_name(name: str) -> tuple[str, str] | None:
    """The prefix and the env.id in a name: "sac-cup-catch" gives "sac", "dmc:ball_in_cup-catch"."""
    match = re.search(rf"(?:^|_)({'|'.join(_SPELLINGS)})_(.+)$", name.lower().replace("-", "_"))
    return (name[: match.start()], f"dmc:{_SPELLINGS[match[1]]}-{match[2]}") if match else None

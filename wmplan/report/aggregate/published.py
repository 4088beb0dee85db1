"""The published means that ship with wmplan."""

from wmplan import catalog
from wmplan.report.aggregate.curves import Group, Point, Seed, Task
from wmplan.runs.folder import check_format

FORMAT = 1
PATH = catalog.ROOT / "experiments" / "published" / "dmc.toml"


def published_means() -> list[Group]:
    """Only the means are kept, so each group has one curve, which stands for all of its seeds."""
    table = catalog.read_toml(PATH)
    check_format(PATH, table.get("format"), FORMAT)

    def curve(env_steps: list[int], means: list[float]) -> list[Point]:
        return [Point(x, None, {"return": y}) for x, y in zip(env_steps, means, strict=True)]

    return [
        Group(
            Task(f"dmc:{task}", source["pixels"]),
            f"{source['agent']}, published",
            source["action_repeat"],
            [Seed(0, curve(source["env_steps"], means))],
            f"{source['repository']} at {source['commit']}; {source['setup']}",
            source["caveat"],
        )
        for source in table["sources"]
        for task, means in source["returns"].items()
    ]

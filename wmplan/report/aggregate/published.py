"""The published means that ship with wmplan."""

import msgspec

from wmplan import catalog
from wmplan.report.aggregate.curves import Group, Point, Seed, Task
from wmplan.runs.migrations import check_format

FORMAT = 1
FOLDER = catalog.ROOT / "experiments" / "published"  # a file's name is the prefix of its suite's ids

Means = dict[str, list[float]]  # by task, one for each entry of `env_steps`


class _Source(msgspec.Struct, forbid_unknown_fields=True):
    agent: str
    repository: str
    pixels: bool
    action_repeat: int
    setup: str
    env_steps: list[int]
    commit: str = ""
    caveat: str = ""
    versions: list[str] = []  # of each task that the means are drawn on, where ids end in one
    returns: Means = {}
    success: Means = {}
    cost: Means = {}

    def groups(self, suite: str) -> list[Group]:
        scores = {"return": self.returns, "success": self.success, "cost": self.cost}
        origin = self.repository + f" at {self.commit}" * bool(self.commit) + f"; {self.setup}"

        def curve(task: str) -> list[Point]:
            return [
                Point(x, None, {name: means[task][i] for name, means in scores.items() if task in means})
                for i, x in enumerate(self.env_steps)
            ]

        return [
            Group(
                Task(f"{suite}:{task}{suffix}", self.pixels),
                f"{self.agent}, published",
                self.action_repeat,
                [Seed(0, curve(task))],
                origin,
                self.caveat,
            )
            for task in self.returns | self.success
            for suffix in [f"-{version}" for version in self.versions] or [""]
        ]


def published_means() -> list[Group]:
    """Only the means are kept, so each group has one curve, which stands for all of its seeds."""
    groups = []
    for path in sorted(FOLDER.glob("*.toml")):
        table = catalog.read_toml(path)
        check_format(path, table.get("format"), FORMAT)
        for source in msgspec.convert(table["sources"], list[_Source]):
            groups += source.groups(path.stem)
    return groups

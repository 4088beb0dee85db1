"""The curves file: a row for each point and final test of each seed. docs/reports.md has its columns."""

from collections import defaultdict

from wmplan.core.errors import InputError
from wmplan.report.aggregate.csv_rows import CsvRow
from wmplan.report.aggregate.curves import RATES, SCORES, Group, Point, Seed, Task

FORMAT = 1
REQUIRED_COLUMNS = (
    *("format", "task", "observation", "agent", "action_repeat", "seed", "finished"),
    *("split", "env_steps", "wall_seconds", "return", "safe_success"),
)


def as_rows(groups: list[Group]) -> list[dict[str, object]]:
    return [
        {
            "format": FORMAT,
            "task": group.task.env,
            "observation": group.task.observation,
            "agent": group.agent,
            "action_repeat": group.action_repeat,
            "seed": seed.number,
            "finished": int(seed.finished),
            "split": split,
            "env_steps": point.env_steps,
            "wall_seconds": None if point.wall_seconds is None else round(point.wall_seconds, 1),
            **{name: float(f"{point.scores[name]:.6g}") if name in point.scores else None for name in SCORES},
        }
        for group in groups
        for seed in group.seeds
        for split, points in (("training", seed.training), ("validation", seed.curve), ("test", [seed.test]))
        for point in points
        if point
    ]


def as_groups(rows: list[CsvRow], source: str) -> list[Group]:
    found: dict[tuple[Task, str, int], dict[int, list[CsvRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        task = Task(row.text("task"), row.choice("observation", "state", "pixels") == "pixels")
        found[task, row.text("agent"), row.integer("action_repeat")][row.integer("seed")].append(row)
    groups = []
    for key, by_seed in sorted(found.items()):
        group = Group(*key, [_seed(number, by_seed[number]) for number in sorted(by_seed)], source)
        if len({test.env_steps for test in group.tests}) > 1:
            raise InputError(
                f"In {source}, the seeds of {group.agent} on {group.task} end at different env steps. "
                "Give each budget its own agent name."
            )
        groups.append(group)
    return groups


def check_format(rows: list[CsvRow]) -> None:
    for row in rows:
        if row.integer("format") != FORMAT:
            raise row.error("format", f"{FORMAT} for this wmplan. A newer one may read it")


def _seed(number: int, rows: list[CsvRow]) -> Seed:
    points: dict[str, dict[int, Point]] = {"validation": {}, "test": {}, "training": {}}
    for row in rows:
        own = points[row.choice("split", *points)]
        steps = row.integer("env_steps")
        if steps in own:
            raise InputError(f"{row.location}: seed {number} already has a row at {steps} env steps.")
        scores = {"return": row.number("return")}
        scores |= {name: row.number(name, 0, 1) for name in RATES if row.cells.get(name)}
        scores |= {"cost": row.number("cost")} if row.cells.get("cost") else {}
        own[steps] = Point(
            steps, row.number("wall_seconds", 0) if row.cells["wall_seconds"] else None, scores
        )
    tests = list(points["test"].values())
    for row in rows:
        if len(tests) > 1 or row.integer("finished") != len(tests):
            raise InputError(
                f"{row.location}: seed {number} has {len(tests)} test rows, but a finished seed has one "
                "and an unfinished seed none. The file may be cut short."
            )
    curve, training = ([own[x] for x in sorted(own)] for own in (points["validation"], points["training"]))
    return Seed(number, curve, tests[0] if tests else None, bool(tests), tuple(training))

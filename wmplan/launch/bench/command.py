"""Checks the arguments, and gathers the cases' results."""

from collections.abc import Sequence

from wmplan.core import progress
from wmplan.core.errors import unknown
from wmplan.launch.bench import processes
from wmplan.launch.bench.results import BenchResult

CASES = (
    "cem",
    "cem-batch",
    "guided",
    "updates",
    "updates-seeds",
    "closed-loop",
    "agent-update",
    "agent-decision",
    "agent-decision-batch",
)
PRECISIONS = ("auto", "float32", "bfloat16")


def bench(
    cases: str | Sequence[str] | None = None,
    precision: str = "auto",
    *,
    quick: bool = False,
    quiet: bool = False,
    overlap: bool = False,
) -> BenchResult:
    """Measures planning and training speed on this machine.

    The precision "auto" is that of a default run. `quick` uses toy sizes, which check a set-up and give no
    comparable figures.

    With `overlap`, all cases compile at once, and are then timed one at a time and more briefly.
    """
    names = [name.strip() for name in cases.split(",")] if isinstance(cases, str) else cases or CASES
    for what, given, choices in ("case", names, CASES), ("precision", [precision], PRECISIONS):
        for name in given:
            if name not in choices:
                raise unknown(what, name, choices)
    names, run = list(dict.fromkeys(names)), processes.overlapped if overlap else processes.in_sequence
    with progress.bar("Measuring", len(names), quiet) as advance:
        results = run(names, precision, quick, advance)
    first = results[names[0]]
    # The best of all attempts, since other work on the machine can only lower one.
    ceiling = max(result["ceiling_gflops"] or 0 for result in results.values())
    return {
        "format": 1,
        "quick": quick,
        "overlap": overlap,
        "precision": first["precision"],
        "environment": first["environment"],
        "ceiling_gflops": ceiling,
        "cases": {
            name: {**r["speed"], "share_of_ceiling": r["speed"]["gflops"] / ceiling}
            for name, r in results.items()
        },
    }

"""Each case runs in a fresh process, so that its compile time and its peak memory are its own."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from wmplan.core.errors import RunError, unknown
from wmplan.experiment import progress

CASES = ("cem", "cem-batch", "guided", "updates", "updates-seeds", "closed-loop")
PRECISIONS = ("auto", "float32", "bfloat16")


def bench(
    cases: str | Sequence[str] | None = None,
    precision: str = "auto",
    *,
    quick: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """With `quick`, at toy sizes, which checks a set-up and compares with nothing."""
    names = [name.strip() for name in cases.split(",")] if isinstance(cases, str) else cases or CASES
    for what, given, choices in ("case", names, CASES), ("precision", [precision], PRECISIONS):
        for name in given:
            if name not in choices:
                raise unknown(what, name, choices)
    results = {}
    with progress.bar("Measuring", len(set(names)), quiet) as advance:
        for name in dict.fromkeys(names):
            results[name] = _in_a_process(name, precision, quick)
            advance()
    machines = [result.pop("machine") for result in results.values()]
    # The best of all attempts, since other work on the machine can only lower one.
    ceiling = max(result.pop("ceiling_gflops") for result in results.values())
    return {
        "format": 1,
        "quick": quick,
        **machines[0],
        "ceiling_gflops": ceiling,
        "cases": {name: r | {"share_of_ceiling": r["gflops"] / ceiling} for name, r in results.items()},
    }


def _in_a_process(name: str, precision: str, quick: bool) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "wmplan.experiment.bench.cases", name, precision, str(int(quick))]
    cold = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | cold)
    if ended.returncode:
        cause = ended.stderr.strip().rpartition("\n")[2]
        raise RunError(f"The case {name!r} ended with the status {ended.returncode}. {cause}")
    return json.loads(ended.stdout.splitlines()[-1])

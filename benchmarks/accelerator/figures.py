"""The commands behind the GPU figures, and their tables for the docs."""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from accelerator.commands import OUT, Check, Outcome, sets
from accelerator.toy import BRIEFLY, PENDULUM, SHORT, TINY_DREAMER

SAFE_SUCCESS = 0.95
# Rates to reach on an H200, in units a second: a multiple of a peer's. docs/speed.md has the peers' figures.
TARGETS = {"cem": 100 / 0.552, "guided": 1 / 0.0024, "updates": 2.5 * 54, "updates-seeds": 9 * 54}
TASK = "playground:CartpoleSwingup"


def stages(toy_size: bool) -> dict[str, Check]:
    """Those that train are sweeps, which SIGTERM never stops while they score."""
    agent = sets(f"env.id={TASK}", "train.env_steps=30000")
    dreamer = sets("train.env_steps=100000")
    if toy_size:
        agent += f" {SHORT} {BRIEFLY} " + sets("env.max_steps=50", "eval.validation_episodes=4")
        dreamer = f"{PENDULUM} {TINY_DREAMER}"
    seeds = 2 if toy_size else 8
    together = f"--seeds {','.join(map(str, range(seeds)))} --together {seeds}"

    def sweep(arguments: str, *needs: str) -> Check:
        return Check(f"sweep {arguments}", needs=needs, pauses=True)

    return {
        "quickstart": Check("run quickstart --out quickstart"),
        "bench": Check("bench --overlap" + " --quick" * toy_size),
        "one-seed": sweep(f"dmc --out one-seed --seeds 0 {agent}", "mujoco_playground"),
        "many-seeds": sweep(f"dmc --out many-seeds {together} {agent}", "mujoco_playground"),
        "dreamerv3": sweep(f"dreamerv3-published --out dreamerv3 --seeds 0 {dreamer}", "dm_control"),
    }


def judged(name: str, outcome: Outcome) -> Outcome:
    """A rate under its target is no failure, since the targets are for one kind of GPU."""
    if name == "quickstart" and outcome.result:
        rate = outcome.result["utility"]["cem"]["safe_success"]["mean"]
        detail = f"{rate:.1%} safe success; it needs {SAFE_SUCCESS:.0%}"
        return outcome._replace(state="ok" if rate >= SAFE_SUCCESS else "FAILED", detail=detail)
    if name == "bench" and outcome.result and outcome.result["precision"] != "float32":
        return outcome._replace(state="FAILED", detail="it is not in the precision of a default run")
    return outcome


def tables(outcomes: Mapping[str, Outcome], device: str) -> str:
    """In Markdown, for the stages that have ended well."""
    done = {name for name, outcome in outcomes.items() if outcome.state == "ok"}
    parts = [f"Measured on: {device}"]
    if "bench" in done:
        header = "Case", "Rate", "Share of the ceiling", "Compile", "Multiple of the H200 target"
        parts.append(_markdown(header, _bench_rows(outcomes["bench"].result)))
    if {"one-seed", "many-seeds"} <= done:
        header = f"Seeds on `{TASK}`", "Test return", "The actor alone", "Training", "Whole run", "Multiple"
        parts.append(_markdown(header, _seed_rows()))
    if "dreamerv3" in done:
        header = "`dreamerv3-published`, env steps", "Last training episodes", "Validation episodes", "Time"
        parts.append(_markdown(header, _dreamer_rows()))
    return "\n\n".join(parts) + "\n"


def _bench_rows(result: dict[str, Any]) -> Iterator[Sequence[str]]:
    for name, case in result["cases"].items():
        rate = case["per_second"]
        yield (
            f"`{name}`",
            f"{rate:,.1f} {case['unit']}s a second",
            f"{case['share_of_ceiling']:.0%}",
            f"{case['compile_seconds']:.0f} s",
            f"{rate / TARGETS[name]:.2f}" if name in TARGETS else "",
        )


def _seed_rows() -> Iterator[Sequence[str]]:
    first = None
    for stage in "one-seed", "many-seeds":
        runs = [path.parent for path in (OUT / stage).glob("runs/*/summary.json")]
        summaries = [json.loads((run / "summary.json").read_text()) for run in runs]
        training = max(_lines(run / "timings.jsonl")[-1]["wall_seconds"] for run in runs)
        whole = max(summary["wall_seconds"] for summary in summaries)
        first = first or whole
        agent = statistics.mean(own["utility"]["search"]["return"]["mean"] for own in summaries)
        actor = statistics.mean(own["controls"]["actor"]["return"]["mean"] for own in summaries)
        times = f"{training:.0f} s", f"{whole:.0f} s", f"{whole / first:.2f}"
        yield str(len(runs)), f"{agent:.0f}", f"{actor:.0f}", *times


def _dreamer_rows() -> Iterator[Sequence[str]]:
    run = OUT / "dreamerv3/runs/seed0"
    training = None
    for row, timing in zip(_lines(run / "metrics.jsonl"), _lines(run / "timings.jsonl"), strict=True):
        training = training if row["train_return"] is None else row["train_return"]
        if "utility" in row:
            yield (
                f"{row['env_steps']:,}",
                "" if training is None else f"{training:.0f}",
                f"{row['utility']['policy']['return']['mean']:.0f}",
                f"{timing['wall_seconds']:.0f} s",
            )


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _markdown(header: Sequence[str], rows: Iterator[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))

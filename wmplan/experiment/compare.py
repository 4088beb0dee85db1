"""`wmplan compare`: planners against one frozen model."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.core.errors import InputError, unknown
from wmplan.core.protocols import Agent, HostEnvs, Params
from wmplan.core.seeds import Stream
from wmplan.evaluation import exploitation, paired, utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import assembly, progress, registry
from wmplan.experiment.config import Config
from wmplan.experiment.scoring import Scorer
from wmplan.experiment.settings import Overrides, differences, listed, with_overrides
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.experiment.worlds import World
from wmplan.report.page import write_report
from wmplan.rollout.decider import Decider, Situation
from wmplan.runs.folder import FORMAT, RunFolder

MAX_SWEEP_POINTS = 500
TARGET_SAFE_SUCCESS = 0.9  # a sweep reports the smallest budget that reaches it
_SPLITS = {"test": Stream.TEST, "validation": Stream.VALIDATION}
_MAY_DIFFER = (
    "seed",
    "description",
    "eval.",
    "env.num_envs",
    "train.checkpoint_every",
    "train.keep_checkpoints",
)


@dataclass(frozen=True)
class _Entry:
    name: str
    config: Config
    agent: Agent

    @property
    def model_steps(self) -> int:
        plans = self.agent.planner.rollouts if isinstance(self.agent, Mpc) else 0
        return plans * assembly.steps_per_rollout(self.config)


@dataclass(frozen=True)
class _Result:
    rows: list[list[utility.Row]]  # by run
    figures: dict[str, Any]
    exploitation: dict[str, Any] | None


def compare(
    run: str | Path | Sequence[str | Path],
    planners: str | Sequence[str] | None = None,
    episodes: int | None = None,
    budget: int | None = None,
    *,
    budgets: str | Sequence[int] | None = None,
    horizons: str | Sequence[int] | None = None,
    overrides: Overrides = (),
    split: str = "test",
    out: str | Path | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Every planner gets the same checkpoint, episode seeds, bounds, objective and budget.

    Several runs must be seeds of one experiment. `budgets` and `horizons` add a sweep over their
    product. Results are written to `out`, by default the first run's folder.
    """
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    flags = {
        key: value
        for key, value in [("eval.episodes", episodes), ("agent.budget", budget)]
        if value is not None
    }
    runs = [open_run(path, overrides, flags) for path in ([run] if isinstance(run, str | Path) else run)]
    _check_replicates(runs)
    config, world, model = runs[0].config, runs[0].world(), runs[0].model
    names = listed(planners) or _default_names(config, world)

    def entry(name: str, changes: dict[str, Any]) -> _Entry:
        changed = with_overrides(config, changes)
        return _Entry(name, changed, assembly.make_agent(changed, world, model, name))

    # Every agent is built before any plays, so that a bad one is refused at once.
    table = [entry(name, {}) for name in names]
    sweep = [entry(*point) for point in _sweep_points(config, names, listed(budgets), listed(horizons))]
    folder = RunFolder(out).created() if out else runs[0].folder
    with closing(world.lanes()) as lanes:
        arena = _Arena(runs, world, lanes, _SPLITS[split], quiet)
        results = {entry.name: arena.play(entry, audit=True) for entry in table}
        points = [
            {
                "planner": entry.name,
                "budget": entry.config.agent.budget,
                "horizon": entry.config.agent.horizon,
            }
            | (results[entry.name] if entry.config == config else arena.play(entry, audit=False)).figures
            for entry in sweep
        ]
    rows, own = {name: result.rows for name, result in results.items()}, config.agent.planner
    comparison = {
        "format": FORMAT,
        "env": config.env.id,
        "folder": str(folder.path),
        "agent": own,
        "runs": [{"seed": run.config.seed, "env_steps": run.env_steps} for run in runs],
        "unit": "episode" if len(runs) == 1 else "training seed",
        "split": split,
        "budget": config.agent.budget,
        "horizon": config.agent.horizon,
        "objective": msgspec.to_builtins(config.objective),
        "planners": {
            name: assembly.planner_options(config, name) for name in names if name not in assembly.REFERENCES
        },
        "utility": {name: result.figures for name, result in results.items()},
        "paired": paired.paired(dict(rows)),
        "shortfall": paired.shortfall(rows[own], rows["oracle"]) if {own, "oracle"} <= rows.keys() else None,
        "exploitation": {
            name: result.exploitation for name, result in results.items() if result.exploitation
        },
        "sweep": points,
        "smallest_budget": _smallest_budgets(points),
    }
    folder.write_json("compare.json", comparison)
    folder.write_csv(
        "compare.csv",
        [
            {"agent": name, "run_seed": run.config.seed} | row
            for name in rows
            for run, run_rows in zip(runs, rows[name], strict=True)
            for row in run_rows
        ],
    )
    write_report([folder.path])
    return comparison


class _Arena:
    def __init__(
        self, runs: list[StoredRun], world: World, lanes: HostEnvs, stream: Stream, quiet: bool
    ) -> None:
        self.runs, self.world, self.lanes, self.stream, self.quiet = runs, world, lanes, stream, quiet
        self.forecaster = Forecaster(runs[0].model)

    def play(self, entry: _Entry, audit: bool) -> _Result:
        config, rows, audits = entry.config, [], []
        scorer = Scorer(config, self.world, self.lanes, entry.agent)
        label = (
            entry.name
            if audit
            else f"{entry.name}, budget {config.agent.budget}, horizon {config.agent.horizon}"
        )
        with progress.bar(label, config.eval.episodes * len(self.runs), self.quiet) as advance:
            for run in self.runs:
                played = scorer.play(
                    run.params, run.moments, run.config.seed, self.stream, config.eval.episodes, advance
                )
                rows.append(played.rows)
                if audit and entry.name not in assembly.REFERENCES:
                    repeat = config.env.action_repeat
                    audits.append(
                        exploitation.audit_plans(
                            self.forecaster, run.params, played.episodes, self.lanes, repeat
                        )
                    )
        latency = _latency_ms(scorer.decider, self.runs[0].params, self.lanes)
        figures = utility.summarise(rows) | {"model_steps": entry.model_steps, "latency_ms": latency}
        return _Result(rows, figures, exploitation.summarise(audits, figures["collision"] is not None))


def _latency_ms(decider: Decider, params: Params, lanes: HostEnvs) -> float:
    """The median time of one decision for one episode, after compiling."""
    obs = lanes.reset(0, 0).obs
    situation = Situation(lanes.state(0) if decider.agent.sees_state else obs, np.uint32(0), np.int32(0))
    carry, times = decider.initial(params), []
    for _ in range(16):
        started = time.perf_counter()
        jax.block_until_ready(decider.one(params, carry, situation))
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[1:]))


def _check_replicates(runs: list[StoredRun]) -> None:
    if not runs:
        raise InputError("Name at least one run to compare planners on.")
    first, seeds = runs[0], [run.config.seed for run in runs]
    for run in runs[1:]:
        changed = {
            k: v for k, v in differences(first.config, run.config).items() if not k.startswith(_MAY_DIFFER)
        }
        if run.env_steps != first.env_steps:
            changed["the env steps trained"] = first.env_steps, run.env_steps
        for key, (a, b) in changed.items():
            raise InputError(
                f"{first.folder.path} and {run.folder.path} are not seeds of one experiment: they differ in "
                f"{key} ({a!r} and {b!r}). Compare each on its own."
            )
    if len(set(seeds)) < len(seeds):
        raise InputError(f"The runs have the seeds {seeds}. A repeated seed is no replication: leave it out.")


def _default_names(config: Config, world: World) -> list[str]:
    """Every built-in planner and reference row that can work here, and the run's own planner."""
    names = dict.fromkeys([*registry.BUILT_IN["planner"], config.agent.planner, *assembly.REFERENCES])
    if world.spec.actions.discrete:
        del names["gradient"]
    if world.task_env is None or assembly.needs_gradient(config.agent.planner):
        del names["oracle"]
    return list(names)


def _sweep_points(
    config: Config, names: list[str], budgets: list[str], horizons: list[str]
) -> list[tuple[str, dict[str, Any]]]:
    if not budgets and not horizons:
        return []
    axes = (
        [name for name in names if name != "random"],
        horizons or [str(config.agent.horizon)],
        budgets or [str(config.agent.budget)],
    )
    if (count := np.prod([len(axis) for axis in axes])) > MAX_SWEEP_POINTS:
        raise InputError(f"The sweep has {count} points; the limit is {MAX_SWEEP_POINTS}.")
    return [
        (name, {"agent.horizon": horizon, "agent.budget": budget}) for name, horizon, budget in product(*axes)
    ]


def _smallest_budgets(points: list[dict[str, Any]]) -> dict[str, int | None]:
    """Among those that were tried, at any horizon; None where none reached the target."""
    measured = [point for point in points if point["safe_success"]]
    good = [point for point in measured if point["safe_success"]["mean"] >= TARGET_SAFE_SUCCESS]
    names = dict.fromkeys(point["planner"] for point in measured)
    return {name: min((p["budget"] for p in good if p["planner"] == name), default=None) for name in names}

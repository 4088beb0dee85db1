"""Sorts the runs of a comparison into models, each with its seeds, and checks that they share a task."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wmplan.config.loading import with_overrides
from wmplan.config.overrides import Overrides
from wmplan.config.rules import differences
from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.options import Rule
from wmplan.core.tables import RawTable
from wmplan.envs.environment import Environment
from wmplan.experiment import assembly, checks
from wmplan.experiment.stages import at_stage, spread
from wmplan.experiment.stored import StoredRun, open_run

# How a model sees and steps a task. Models that differ in these still meet the same episodes.
_VIEW = ("action_repeat", "pixels", "image_size", "camera")
_NOT_THE_TASK = {f"env.{name}" for name in (*_VIEW, "clearance_key")}
_OF_THE_AGENT = ("agent.", "objective.", "planners.", "env.action_repeat", "env.pixels")


@dataclass(frozen=True)
class Contender:
    """One model. Run i of every contender has the seed of the same episodes."""

    name: str
    runs: list[StoredRun]
    environment: Environment  # one object for all contenders that see the task alike
    seeds: list[int]  # those that the runs were made with
    source: str  # the name of the model, which its checkpoints share
    is_checkpoint: bool = False

    @property
    def config(self) -> Config:
        return self.runs[0].config


def open_contenders(
    paths: Sequence[str | Path], overrides: Overrides, flags: RawTable, plans: int | None = None
) -> tuple[list[Contender], list[str]]:
    """Also returns warnings."""
    if not paths:
        raise InputError("Name at least one run to compare planners on.")
    groups: list[list[StoredRun]] = []  # the seeds of each model
    environments: dict[tuple[object, ...], Environment] = {}
    for path in paths:
        with accepting_objects():  # two runs may each have an object of their own under one name
            run = open_run(path, overrides, flags)
            run = replace(run, config=with_plans(run.config, plans))
            if groups:
                _check_same_task(groups[0][0], run)
            if _view(run) not in environments:
                environments[_view(run)] = run.environment()
        checks.check_same_spaces(run.checkpoint, environments[_view(run)].spec)
        _check_no_copy(run, [earlier for runs in groups for earlier in runs])
        if seeds := next((runs for runs in groups if _are_replicates(runs[0], run)), None):
            seeds.append(run)
        else:
            groups.append([run])
    names = _names([runs[0].folder.path for runs in groups])
    found = [
        Contender(name, runs, environments[_view(runs[0])], [run.config.seed for run in runs], source=name)
        for name, runs in zip(names, groups, strict=True)
    ]
    return _paired(found), _warnings(found)


def _view(run: StoredRun) -> tuple[object, ...]:
    return tuple(getattr(run.config.env, name) for name in _VIEW)


def with_plans(config: Config, plans: int | None) -> Config:
    """With the budget that scores that many plans at its horizon, if a number is given."""
    if plans is None:
        return config
    return with_overrides(config, {"agent.budget": plans * assembly.steps_per_rollout(config)})


def at_checkpoints(models: list[Contender], count: int) -> list[Contender]:
    """Each model at `count` points of its training, from the earliest to the last."""
    spreads = [[spread(run, count) for run in model.runs] for model in models]  # refused before any is read
    found = []
    for model, by_seed in zip(models, spreads, strict=True):
        for updates in zip(*by_seed, strict=True):
            first, last = min(updates), max(updates)  # seeds may differ
            name = f"update {first}" if first == last else f"updates {first} to {last}"
            name = f"{model.name} at {name}" if len(models) > 1 else name
            runs = list(map(at_stage, model.runs, updates))
            found.append(replace(model, name=name, runs=runs, is_checkpoint=True))
    return found


def _check_same_task(first: StoredRun, run: StoredRun) -> None:
    for key, (a, b) in differences(first.config, run.config, unless=Rule.EVALUATE).items():
        if key.startswith(("env.", "goals.")) and key not in _NOT_THE_TASK:
            raise InputError(
                f"{first.folder.path} and {run.folder.path} are not on one task: they differ in {key} "
                f"({a!r} and {b!r}). `wmplan report` sets runs on different tasks side by side."
            )


def _check_no_copy(run: StoredRun, earlier: list[StoredRun]) -> None:
    for other in earlier:
        is_alike = not differences(other.config, run.config, unless=Rule.COMPARE)
        if is_alike and other.config.seed == run.config.seed and other.digest == run.digest:
            raise InputError(
                f"{run.folder.path} holds the same model as {other.folder.path}, and would count twice. "
                "A repeated seed is no replication: leave one out."
            )


def _are_replicates(first: StoredRun, run: StoredRun) -> bool:
    """A model with fixed weights has none: its name may stand for other weights in each run."""
    changed = differences(first.config, run.config, unless=Rule.COMPARE)
    if (digest := first.checkpoint.record.get("data")) and digest == run.checkpoint.record.get("data"):
        changed.pop("data.source", None)  # the same data under another path
    return not changed and run.env_steps == first.env_steps and optional.is_trainable(run.model)


def _names(paths: list[Path]) -> list[str]:
    """The folders' names, with as much of their paths as tells them apart."""
    full = [Path(os.path.abspath(path)) for path in paths]
    for depth in range(1, max(len(path.parts) for path in full) + 1):
        if len(set(names := [Path(*path.parts[-depth:]).as_posix() for path in full])) == len(full):
            return names
    raise InputError("A run is named twice. Leave one out.")


def _paired(contenders: list[Contender]) -> list[Contender]:
    """All play the episodes of the first model that has most seeds, and as many as the first run does."""
    seeds = max((contender.seeds for contender in contenders), key=len)
    scoring = contenders[0].config.eval
    shared = {"eval.episodes": scoring.episodes, "eval.horizon": scoring.horizon}

    def aligned(own: Contender) -> Contender:
        if len(set(own.seeds)) < len(own.seeds):
            raise InputError(
                f"The runs have the seeds {own.seeds}. A repeated seed is no replication: leave it out."
            )
        if len(own.runs) not in (1, len(seeds)):
            raise InputError(
                f"{own.name} has {len(own.runs)} seeds and another model has {len(seeds)}. To be paired, "
                "each model needs the same number of seeds, or a single one."
            )
        runs = own.runs * (len(seeds) // len(own.runs))
        if set(own.seeds) == set(seeds):
            runs.sort(key=lambda run: seeds.index(run.config.seed))
        runs = [replace(run, config=with_overrides(run.config, shared)) for run in runs]
        return replace(own, runs=[run.with_seed(seed) for run, seed in zip(runs, seeds, strict=True)])

    return list(map(aligned, contenders))


def _warnings(contenders: list[Contender]) -> list[str]:
    first, *others = contenders
    most = max(len(own.runs) for own in contenders)
    found = [
        f"{own.name} has one run, which plays the episodes of every seed. Its intervals leave out how much "
        "its training varies."
        for own in contenders
        if len(own.runs) < most
    ]
    for own in others:
        changed = differences(first.config, own.config).items()
        settings = [
            f"{key} ({a!r} and {b!r})"
            for key, (a, b) in changed
            if key.startswith(_OF_THE_AGENT) and None not in (a, b)
        ]
        if settings:
            found.append(
                f"{first.name} and {own.name} also differ in {', '.join(settings)}, so a difference in "
                "utility need not come from the models. --set gives all the same planner and objective."
            )
        if own.environment is not first.environment:
            found.append(
                f"{first.name} and {own.name} have other observations or another action repeat, so their "
                "rollout errors are on different episodes and do not compare."
            )
    return found

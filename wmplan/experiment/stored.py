"""Opens a run's last checkpoint as a frozen model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import msgspec

from wmplan.config.loading import load_config, with_overrides
from wmplan.config.overrides import Overrides
from wmplan.config.rules import declared, differences
from wmplan.config.schema import Config
from wmplan.core import machine, optional, progress
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Rule
from wmplan.core.protocols import Params, WorldModel
from wmplan.core.spec import Spec
from wmplan.core.trees import tree_digest
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.envs.goals.envs import task_environment
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.cost_budget import budget_warnings, calibrate, with_multiplier
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import assembly, checks
from wmplan.experiment.assessment.saved_model import open_model
from wmplan.experiment.offline import open_environment
from wmplan.runs.checkpoints import Checkpoint, Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.migrations.environments import judged_as_stored
from wmplan.training.learner import as_params, initial_weights


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    config: Config
    spec: Spec
    model: WorldModel
    params: Params
    moments: Moments
    checkpoint: Checkpoint  # holds the record, but no arrays

    @property
    def env_steps(self) -> int:
        return self.checkpoint.record["counts"]["env_steps"]

    @property
    def updates(self) -> int:
        return self.checkpoint.record["counts"].get("updates", 0)  # an assessed model has none

    @property
    def digest(self) -> str:
        """A short hash that identifies these weights."""
        return optional.weights_digest(self.model) or tree_digest(self.params)[:16]

    def with_seed(self, seed: int) -> "StoredRun":
        """The same model, to be scored on another seed's episodes."""
        return replace(self, config=msgspec.structs.replace(self.config, seed=seed))

    def environment(self) -> Environment:
        on_host = optional.runs_on_host(self.model)
        return self._as_stored(task_environment(self.config.env, self.config.goals, on_host))

    def environment_with_data(self) -> Environment:
        """Also opens the run's dataset, if it has one. Such a run may have no env."""
        if not self.config.data.source:
            return self.environment()
        environment = open_environment(self.config)
        checks.check_same_data(self.checkpoint.path, self.checkpoint.record.get("data"), environment.data)
        return self._as_stored(environment)

    def _as_stored(self, environment: Environment) -> Environment:
        checks.check_same_spaces(self.checkpoint, environment.spec)
        return judged_as_stored(environment, self.config.env, self.spec)

    @contextmanager
    def context(
        self, environment: Environment, out: Path | None = None, quiet: bool = True
    ) -> Iterator[Context]:
        """The context for scoring this run with its own planner."""
        config = self.config
        forecaster = Forecaster(self.model, self.spec.image)
        agent = assembly.make_mpc(config, environment.spec, self.model, config.agent.planner)
        runner = make_runner(config, environment, agent)
        with closing(environment.make_envs()) if environment.has_env else nullcontext() as envs:
            trained = self.model, self.params, self.moments
            context = Context(config, environment, envs, *trained, forecaster, runner, out=out, quiet=quiet)
            for warning in budget_warnings(calibrate(context)):
                progress.notice(f"Warning: {warning}", quiet)
            yield context

    def replay(self) -> Batch | None:
        """The replay buffer at this checkpoint. None for an offline run, and for a snapshot."""
        if self.checkpoint.path.is_file():
            return None
        arrays = Checkpoints(self.folder.checkpoints).load(int(self.checkpoint.path.name)).arrays
        if "replay-first" not in arrays:
            return None
        return Batch._make(arrays[f"replay-{name}"] for name in Batch._fields)


def open_run(path: str | Path, *overrides: Overrides, step: int | None = None) -> StoredRun:
    """`step` names an earlier checkpoint than the last."""
    machine.configure_jax()
    folder = RunFolder.existing(path)
    config = trained = load_config(folder.config)
    for changes in overrides:
        config = with_overrides(config, changes)
    for key in differences(trained, config, unless=Rule.EVALUATE):
        if key == "model.kind" and trained.model.outside:  # its fingerprint shows whether it is the same
            continue
        allowed = {name for name, rule in declared().items() if Rule.EVALUATE in rule}
        shown = sorted(name for name in allowed if name.rpartition(".")[0] not in allowed)
        raise InputError(f"{key} cannot be changed on a trained run. These can: {', '.join(shown)}")
    assembly.check_model_settings(config)
    if config.objective.terminal_value and (
        not trained.objective.terminal_value or config.objective.discount != trained.objective.discount
    ):
        raise InputError(
            f"{path} has learned no terminal value for the discount {config.objective.discount}. "
            "Add --set objective.terminal_value=0"
        )
    if trained.actor.enabled and config.objective.discount != trained.objective.discount:
        raise InputError(f"objective.discount cannot be changed: the critic in {path} was trained with it.")
    config = msgspec.structs.replace(assembly.resolve(config), actor=trained.actor)
    checkpoints = Checkpoints(folder.checkpoints)
    checkpoint = checkpoints.latest() if step is None else checkpoints.load(step)
    if checkpoint is None:
        raise InputError(
            f"{path} has no checkpoint yet. Run the command that made it again to go on training."
        )
    spec = checks.saved_spec(checkpoint)
    model: Any
    if config.model.outside:
        model, params, moments = open_model(config, folder, checkpoint)
    else:
        model = assembly.make_model(config, spec)
        params, moments = restore_params(checkpoint, config, spec, model)
    return StoredRun(folder, config, spec, model, params, moments, replace(checkpoint, arrays={}))


def restore_params(
    checkpoint: Checkpoint, config: Config, spec: Spec, model: WorldModel
) -> tuple[Params, Moments]:
    """What the agent acted on at a checkpoint or a snapshot."""
    critic = assembly.make_critic(config, spec)
    actor = assembly.make_actor(config, spec, model)
    shapes = jax.eval_shape(partial(initial_weights, model, critic, actor=actor), jax.random.key(0))
    weights = checkpoint.tree("average", shapes)
    moments = checkpoint.tree("moments", Moments.empty(spec.obs_size))
    params = as_params(weights, moments.scales())
    if "multiplier" in checkpoint.record:
        params = with_multiplier(params, checkpoint.record["multiplier"]["value"])
    return jax.device_put(params), moments

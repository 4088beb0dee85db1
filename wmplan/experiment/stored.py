"""Opens a run's last checkpoint as a frozen model."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jax
import msgspec

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.protocols import Params, WorldModel
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.experiment import assembly, guards, machine
from wmplan.experiment.config import Config
from wmplan.experiment.offline import open_world
from wmplan.experiment.settings import Overrides, differences, load_config, with_overrides
from wmplan.experiment.worlds import World, make_world
from wmplan.runs.checkpoints import Checkpoint, Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.training.learner import as_params, initial_weights

# What may be changed about a trained run without making its weights or its scores mean something else.
_ADJUSTABLE = (
    "agent.",
    "objective.",
    "planners.",
    "eval.",
    "shift.",
    "qualify.",
    "roles.",
    "video.",
    "data.source",
    "model.precision",
    "env.num_envs",
    "env.backend",
    "env.tolerance",
    "models.ensemble.disagreement_weight",
)


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    config: Config
    spec: Spec
    model: WorldModel
    params: Params
    moments: Moments
    checkpoint: Checkpoint  # its record only

    @property
    def env_steps(self) -> int:
        return self.checkpoint.record["counts"]["env_steps"]

    @property
    def digest(self) -> str:
        """Tells these weights from any others."""
        leaves = jax.device_get(jax.tree.leaves(self.params))
        return hashlib.sha256(b"".join(leaf.tobytes() for leaf in leaves)).hexdigest()[:16]

    def with_seed(self, seed: int) -> "StoredRun":
        """The same model, to be scored on another seed's episodes."""
        return replace(self, config=msgspec.structs.replace(self.config, seed=seed))

    def world(self) -> World:
        """Its env."""
        world = make_world(self.config.env)
        guards.check_same_spaces(self.checkpoint, world.spec)
        return world

    def world_with_data(self) -> World:
        """Its dataset too, if it has one; and then it need have no env."""
        if not self.config.data.source:
            return self.world()
        world = open_world(self.config)
        guards.check_same_data(self.checkpoint, world.data)
        guards.check_same_spaces(self.checkpoint, world.spec)
        return world

    def replay(self) -> Batch | None:
        """The rows that it collected and still held. None for an offline run."""
        arrays = Checkpoints(self.folder.checkpoints).load(int(self.checkpoint.path.name)).arrays
        return (
            Batch._make(arrays[f"replay-{name}"] for name in Batch._fields)
            if "replay-first" in arrays
            else None
        )


def open_run(path: str | Path, *overrides: Overrides, step: int | None = None) -> StoredRun:
    """`step` names an earlier checkpoint than the last."""
    machine.configure_jax()
    folder = RunFolder.existing(path)
    config = trained = load_config(folder.config)
    for changes in overrides:
        config = with_overrides(config, changes)
    if fixed := [key for key in differences(trained, config) if not key.startswith(_ADJUSTABLE)]:
        raise InputError(
            f"{fixed[0]} cannot be changed on a trained run. These can: {', '.join(_ADJUSTABLE)}"
        )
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
    spec = guards.saved_spec(checkpoint)
    model = assembly.make_model(config, spec)
    critic, actor = assembly.make_critic(config, spec), assembly.make_actor(config, spec, model)
    shapes = jax.eval_shape(partial(initial_weights, model, critic, actor=actor), jax.random.key(0))
    weights = checkpoint.tree("average", shapes)
    moments = checkpoint.tree("moments", Moments.empty(spec.obs_size))
    params = jax.device_put(as_params(weights, moments.scales()))
    return StoredRun(
        folder, config, spec, model, params, moments, Checkpoint(checkpoint.path, checkpoint.record, {})
    )

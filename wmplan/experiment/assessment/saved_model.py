"""What a run stores of a model that was trained elsewhere, and how that model is opened again."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import jax
import msgspec
import numpy as np
from jaxtyping import Float, Shaped

from wmplan.config.schema import Config
from wmplan.core import objects
from wmplan.core.errors import InputError
from wmplan.core.protocols import Params
from wmplan.data.moments import Moment, Moments
from wmplan.experiment import checks
from wmplan.models.outside.fingerprint import Cases, Fingerprint
from wmplan.models.outside.interface import Interface
from wmplan.models.outside.model import OutsideModel
from wmplan.models.outside.predictor import Past, Predictor
from wmplan.models.outside.user_code import UserCode, as_bad_input
from wmplan.runs.checkpoints import Checkpoint, Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.migrations import check_format

FORMAT = 1  # of the entry "outside" in a checkpoint's record, and of the arrays beside it


class Reference(NamedTuple):
    """Stands in for the statistics of the training data, which stayed with whoever trained the model."""

    moments: Moments  # of episodes of random actions
    # Some of their steps, from which the scale of objective.reward follows.
    obs: Shaped[np.ndarray, "n o"]
    actions: Float[np.ndarray, "n a"]
    next_obs: Shaped[np.ndarray, "n o"]

    def equals(self, other: "Reference") -> bool:
        pairs = zip(jax.tree.leaves(self), jax.tree.leaves(other), strict=True)
        return all(np.array_equal(own, theirs, equal_nan=True) for own, theirs in pairs)


def users_code(config: Config) -> UserCode:
    return UserCode(config.model.kind, config.objective.reward, config.model.python, config.model.timeout)


def make_params(predictor: Predictor, reference: Reference) -> Params:
    """It has no weights. The model decides whether collisions are predicted, whatever random actions met."""
    moments = reference.moments
    if predictor.code.reward:
        rewards = predictor.real_rewards(reference.obs, reference.actions, reference.next_obs)
        moments = moments._replace(reward=Moment.empty().add(rewards))
    if "distance" in predictor.interface.extras:
        moments = moments._replace(reward=Moment.empty().add(_progress(predictor, reference)))
    return jax.device_put(Params({}, moments.scales()._replace(has_cost=np.float32(1))))


def _progress(predictor: Predictor, reference: Reference) -> Float[np.ndarray, " n"]:
    """By how much a step changes the model's distance, whose unit is its own."""
    steps = zip(reference.obs, reference.actions, reference.obs[::-1], strict=True)
    pasts = [Past(obs[None], action[None], 1, goal) for obs, action, goal in steps]
    plans = reference.actions[:, None, None].repeat(2, 2)
    return predictor.predict(pasts, plans, with_obs=False).outcome.reward[:, 0, 1]


def save(
    folder: RunFolder, predictor: Predictor, reference: Reference, fingerprints: Sequence[Fingerprint]
) -> None:
    outside = {
        "format": FORMAT,
        "interface": msgspec.to_builtins(predictor.interface),
        "fingerprint": fingerprints[0].digest,
        "fingerprints": len(fingerprints),
    }
    record = {"counts": {"env_steps": 0}, "spec": msgspec.to_builtins(predictor.spec), "outside": outside}
    trees = {**reference._asdict(), "fingerprint": list(fingerprints)}
    checkpoints = Checkpoints(folder.checkpoints)
    checkpoints.save(max(checkpoints.steps(), default=-1) + 1, trees, record, keep=1)


def restore(checkpoint: Checkpoint) -> tuple[Interface, Reference, list[Fingerprint]]:
    outside = checkpoint.record["outside"]
    arrays = checkpoint.arrays
    check_format(checkpoint.path, outside["format"], FORMAT)
    moments = checkpoint.tree("moments", Moments.empty(checks.saved_spec(checkpoint).obs_size))
    fingerprints = [
        Fingerprint(
            Cases._make(arrays[f"fingerprint-{i}-cases-{name}"] for name in Cases._fields),
            arrays[f"fingerprint-{i}-mean"],
            arrays[f"fingerprint-{i}-variance"],
        )
        for i in range(outside["fingerprints"])
    ]
    reference = Reference(moments, arrays["obs"], arrays["actions"], arrays["next_obs"])
    return msgspec.convert(outside["interface"], Interface), reference, fingerprints


def is_unchanged(
    config: Config, predictor: Predictor, interface: Interface, fingerprints: Sequence[Fingerprint]
) -> bool:
    """`interface` is the one that was stored with the fingerprints."""
    return (
        predictor.code.context == interface.context
        and predictor.interface.extras == interface.extras
        and all(fingerprint.matches(predictor, config.model.tolerance) for fingerprint in fingerprints)
        and predictor.signals == interface.signals
    )


def changed(config: Config, folder: RunFolder) -> InputError:
    return InputError(
        f"The model {config.model.kind!r} has changed since it was assessed in {folder.path}: its outputs do "
        "not match the stored fingerprint. Restore its weights, or assess it with another --out. If only the "
        f"hardware differs, raise model.tolerance (now {config.model.tolerance:g})."
    )


def open_model(
    config: Config, folder: RunFolder, checkpoint: Checkpoint
) -> tuple[OutsideModel, Params, Moments]:
    """Refuses a model whose outputs have changed."""
    interface, reference, fingerprints = restore(checkpoint)
    digest = checkpoint.record["outside"]["fingerprint"]
    objects.recall((folder.path.resolve(), digest))
    with ExitStack() as on_failure, as_bad_input():
        code = on_failure.enter_context(closing(users_code(config)))
        predictor = Predictor(code, checks.saved_spec(checkpoint), interface, config.model.max_batch)
        if not is_unchanged(config, predictor, interface, fingerprints):
            raise changed(config, folder)
        params = make_params(predictor, reference)
        model = OutsideModel(predictor, config.env.action_repeat, digest)
        on_failure.pop_all()  # a child process now lasts for as long as the model does
    return model, params, reference.moments

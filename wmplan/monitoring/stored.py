"""The file of a saved monitor, which is plain JSON."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import jax
import msgspec
import numpy as np

from wmplan.core.errors import InputError
from wmplan.monitoring import moving_sums
from wmplan.monitoring.baselines import LAGS, Autoregression, Hotelling
from wmplan.monitoring.budget import Budget
from wmplan.monitoring.calibration import Calibration
from wmplan.monitoring.destination import SAVED_MONITOR
from wmplan.monitoring.fitted import Learned, Monitor
from wmplan.monitoring.forecasts import ERROR_PATHS, MAX_HORIZON
from wmplan.monitoring.models.choice import DEFAULT, Choice
from wmplan.monitoring.models.default import Structural
from wmplan.monitoring.models.predicting import Predicting, Probed, fingerprint
from wmplan.monitoring.models.recurrent import Recurrent
from wmplan.monitoring.models.trained import Trained
from wmplan.monitoring.series import Columns
from wmplan.monitoring.stalls import StallLimits
from wmplan.runs.checkpoints import named_leaves
from wmplan.runs.folder import RunFolder, write_bytes
from wmplan.runs.migrations import check_format
from wmplan.runs.migrations.monitors import RECURRENT, migrate

FORMAT = 3
_MAX_FILE_BYTES = 200_000_000
_CHANGED = "the model forecasts otherwise than when the monitor was saved, so its limits may not fit."


class _Saved(Columns):
    format: int
    arrays: dict[str, list[float]]  # the flattened fields of `Learned`
    model: str
    horizon: Annotated[int, msgspec.Meta(ge=1, le=MAX_HORIZON)]
    stall_limits: tuple[StallLimits, ...]
    structural: Structural | None = None
    budget: Budget | None = None


def save(monitor: Monitor, path: Path) -> None:
    saved = _Saved(
        **msgspec.structs.asdict(monitor.columns),
        format=FORMAT,
        arrays={name: np.asarray(x).ravel().tolist() for name, x in named_leaves(monitor.learned).items()},
        model=monitor.name,
        horizon=monitor.learned.errors.shape[1],
        stall_limits=monitor.stall_limits,
        structural=monitor.model if isinstance(monitor.model, Structural) else None,
        budget=monitor.budget,
    )
    with RunFolder(path.parent).new_result(path.name, kind=SAVED_MONITOR):
        write_bytes(path, msgspec.json.encode(saved), SAVED_MONITOR)


def load(path: Path, choice: Choice | None, horizon: int) -> Monitor:
    """A file never chooses the code that runs, so a model that is not built in has to be named again."""
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is not a saved monitor. `wmplan monitor FILE --save {path}` makes one.")
    try:
        table = msgspec.json.decode(path.read_bytes(), type=dict)
        notes = migrate(table)
        check_format(path, table.get("format"), FORMAT)
        saved = msgspec.convert(table, _Saved)
        name = DEFAULT if saved.model == RECURRENT else saved.model
        is_built_in = not set(":=") & set(name)
        if not (choice.name == name if choice else is_built_in):
            raise InputError(f"{path} was fitted with the model {name!r}. Name that in --model.")
        monitor = _rebuilt(saved, choice or Choice(name))
    except InputError:
        raise
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a saved monitor, or is damaged: {error!r}") from None
    if monitor.learned.errors is not None and horizon > (known := saved.horizon):
        notes.append(f"CRPS beyond {known} rows uses the spread that the monitor saved for that horizon.")
    return monitor._replace(warnings=tuple(f"{path}: {note}" for note in (*notes, *monitor.warnings)))


def _rebuilt(saved: _Saved, choice: Choice) -> Monitor:
    c, a = len(saved.channels), len(saved.actions)
    if len(saved.stall_limits) != c:
        raise ValueError("its limits do not fit its columns")
    like = Learned(
        mean=np.zeros(c + a),
        std=np.zeros(c + a),
        change=np.zeros(c),
        errors=np.zeros((ERROR_PATHS, saved.horizon, c), np.float32),
        calibration=Calibration.zeros(3 if saved.model == DEFAULT else 2, c),
        no_model=Calibration.zeros(1, c),
        hotelling=Hotelling(np.zeros((c, c)), np.zeros(())),
        autoregression=Autoregression(np.zeros((c, LAGS + 1)), np.zeros(c), np.zeros(())),
    )
    columns = Columns(saved.channels, saved.actions, saved.step)
    monitor = partial(Monitor, columns, saved.model, stall_limits=saved.stall_limits, budget=saved.budget)
    if saved.model == RECURRENT:
        model = Recurrent(c, a)
        model.params = _restored(model.params, saved, "params-")
        limits = moving_sums.SumLimits.zeros(c)
        learned = _restored(like._replace(errors=None, calibration=limits, no_model=limits), saved)
        return monitor(model, learned, rule=moving_sums.raise_alarms)
    learned = _restored(like, saved)
    if saved.model != DEFAULT:
        predicting, notes = _predicting(saved, choice, learned)
        return monitor(predicting, learned, warnings=notes)
    if not (saved.structural and saved.structural.fits(c, a)):
        raise ValueError("its model does not fit its columns")
    return monitor(saved.structural, learned)


def _predicting(saved: _Saved, choice: Choice, learned: Any) -> tuple[Predicting, tuple[str, ...]]:
    """Also returns a warning if the model has changed."""
    c = len(saved.channels)
    model, stride, _ = choice.make(learned.mean, learned.std, c, max(int(learned.calibration.rows), 1))
    if isinstance(model, Trained):
        model.params = _restored(model.params, saved, "params-")
    probed = _restored(Probed._make(np.zeros(shape, np.float32) for shape in (c, (), c)), saved, "probed-")
    is_unchanged = np.allclose(fingerprint(model, c, len(saved.actions)), probed.fingerprint, 1e-3, 1e-3)
    return Predicting(model, stride, probed), () if is_unchanged else (_CHANGED,)


def _restored(like: Any, saved: _Saved, prefix: str = "") -> Any:
    """Raises KeyError or ValueError if the arrays under `prefix` do not fit the tree `like`."""
    shapes = named_leaves(like).items()
    leaves = [np.array(saved.arrays[prefix + name], x.dtype).reshape(x.shape) for name, x in shapes]
    if not all(np.isfinite(leaf).all() for leaf in leaves):
        raise ValueError("it holds a number that is not finite")
    return jax.tree.unflatten(jax.tree.structure(like), leaves)

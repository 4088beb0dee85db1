"""A monitor: everything that is learned from the healthy rows, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float

from wmplan.core.errors import InputError
from wmplan.models.outside.user_code import ModelError
from wmplan.monitoring import budget as budgets
from wmplan.monitoring import forecasts
from wmplan.monitoring.alarms import Alarms, raise_alarms
from wmplan.monitoring.baselines import LAGS, Autoregression, Hotelling, baseline_alarms
from wmplan.monitoring.budget import Budget
from wmplan.monitoring.calibration import NEVER, Calibration, calibrate
from wmplan.monitoring.destination import SAVED_MONITOR
from wmplan.monitoring.forecasts import MEMBERS, Forecaster
from wmplan.monitoring.format1.monitor import FirstMonitor
from wmplan.monitoring.models.choice import DEFAULT, Choice
from wmplan.monitoring.models.cycles import DAY
from wmplan.monitoring.models.default import Structural
from wmplan.monitoring.models.predicting import Predicting, Probed, fingerprint, probe
from wmplan.monitoring.models.trained import Trained
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Residuals, Series, ages
from wmplan.monitoring.stalls import StallLimits, either, find_stalls, fit_limits, without_stalls
from wmplan.monitoring.stored import Columns, flattened, restored
from wmplan.runs.folder import RunFolder, check_format, write_bytes

FORMAT = 3  # 2 lacks the limits for stalled sensors, and 1 has another model and rule
MIN_ROWS = 100
MAX_HORIZON = 500
_ERROR_PATHS, _MAX_FILE_BYTES = 64, 200_000_000
_EXTRAPOLATED = "its training rows are too few to show that rate of false alarms, so the limits extrapolate."
_NO_STALL_LIMITS = "it was saved in format 2, so a frozen or empty sensor raises no alarm. Fit it again."


class Settings(NamedTuple):
    horizon: int = 20
    seed: int = 0
    period: float | None = None  # of a cycle, in the units of the clock; by default a day, if there are times
    budget: Budget | None = None
    silent: tuple[int, ...] = ()  # channels that a model reads, but that never alarm


class Learned(NamedTuple):
    """Saved arrays are named after these fields and the nested ones, so none may be renamed."""

    mean: Float[np.ndarray, " c+a"]
    std: Float[np.ndarray, " c+a"]
    change: Float[np.ndarray, " c"]  # the mean absolute step, which is the scale of MASE
    errors: Float[np.ndarray, "paths h c"]  # of forecasts of the training rows
    calibration: Calibration
    no_model: Calibration
    hotelling: Hotelling
    autoregression: Autoregression
    probed: Probed | None  # None for the default model
    params: Any  # of a world model that was trained here, or None


class _Version(msgspec.Struct):
    format: Any = None


class _Saved(Columns):
    format: int
    arrays: dict[str, list[float]]
    model: str = DEFAULT
    horizon: Annotated[int, msgspec.Meta(ge=1, le=MAX_HORIZON)] = 1
    train_rows: Annotated[int, msgspec.Meta(ge=1)] = 1
    structural: Structural | None = None
    budget: Budget | None = None
    stall_limits: tuple[StallLimits, ...] = ()


def _raw(rows: Series) -> Residuals:
    return Residuals(np.where(rows.known, rows.obs, np.nan)[:, None], rows.first)


def _error_paths(model: Forecaster, rows: Series, settings: Settings) -> Float[np.ndarray, "paths h c"]:
    """Samples of the error at each horizon. One that no training segment reaches repeats the one before."""
    rng, usable = np.random.default_rng(settings.seed), ages(rows.first) >= model.settle - 1
    starts = forecasts.sampled_starts(rows, usable, rng, _ERROR_PATHS)
    truth = rows.obs[forecasts.after(rows, starts, settings.horizon)]
    errors = truth - forecasts.forecast(model, rows, starts, settings.horizon)
    paths = np.zeros((_ERROR_PATHS, *errors.shape[1:]), np.float32)
    for h, valid in enumerate(forecasts.reached(rows, usable, starts, settings.horizon).T):
        paths[:, h] = np.resize(errors[valid, h], paths[:, h].shape) if valid.any() else paths[:, h - 1]
    return paths


@dataclass(frozen=True)
class Monitor:
    columns: Columns
    name: str  # of the model
    model: Forecaster
    learned: Learned
    stall_limits: tuple[StallLimits, ...]  # for each channel
    budget: Budget | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls,
        columns: Columns,
        healthy: Series,
        choice: Choice | None = None,
        settings: Settings = Settings(),  # noqa: B008
    ) -> "Monitor":
        both, choice = np.hstack([healthy.obs, healthy.commands]), choice or Choice(DEFAULT)
        mean, std = np.nanmean(both, 0), np.nanstd(both, 0)
        std[std <= 1e-12 * np.abs(mean)] = 1
        rows, probed, params = healthy.standardised(mean, std), None, None
        if choice.name == DEFAULT:
            period = settings.period or (DAY if columns.step else 0)
            model: Forecaster
            model, residuals = Structural.fit(rows, period, columns.step or 1)
        else:
            made, stride, needed = choice.make(mean, std, len(columns.channels), len(both))
            if isinstance(made, Trained):
                made.fit(rows, settings.seed)
                params = made.params
            try:
                probed = probe(made, rows, needed)
            except ModelError as error:  # a failure on the first calls is a fault of the input
                raise InputError(str(error)) from error.__cause__
            model = Predicting(made, stride, probed)
            residuals = model.residuals(rows)

        def limits(residuals: Residuals) -> tuple[Calibration, bool]:
            residuals.values[..., list(settings.silent)] = np.nan
            if settings.budget:
                return budgets.within(settings.budget, residuals, columns.step)
            return calibrate(residuals, columns.step), False

        calibration, extrapolated = limits(residuals)
        notes = [_EXTRAPOLATED] * extrapolated
        blind = np.flatnonzero((calibration.limit >= np.float32(NEVER)).all((0, 1)))
        notes += [
            f"{columns.channels[i]!r} has too few rows to forecast, and never alarms."
            for i in blind
            if i not in settings.silent
        ]
        changes = np.abs(np.diff(rows.obs, axis=0) * rows.scored[1:])
        learned = Learned(
            mean,
            std,
            changes.sum(0, np.float64) / np.maximum(rows.scored.sum(0), 1),
            _error_paths(model, rows, settings),
            calibration,
            limits(_raw(rows))[0],
            Hotelling.fit(rows),
            Autoregression.fit(rows),
            probed,
            params,
        )
        stall_limits = tuple(
            StallLimits() if i in settings.silent else fit_limits(healthy, i)
            for i in range(len(columns.channels))
        )
        return cls(columns, choice.name, model, learned, stall_limits, settings.budget, tuple(notes))

    @property
    def settle(self) -> int:
        return self.model.settle

    @property
    def has_cycle(self) -> bool:
        channels = self.model.channels if isinstance(self.model, Structural) else []
        return any(fit.cycle for channel in channels for fit in channel.regressions)

    def describe(self) -> dict[str, str]:
        names = self.columns.channels + self.columns.actions
        return self.model.describe(names) if isinstance(self.model, Structural) else {}

    def standardised(self, series: Series) -> Series:
        return series.standardised(self.learned.mean, self.learned.std)

    def surprise(self, rows: Series) -> Float[np.ndarray, "n c"]:
        """Each one-step error of standardised rows, divided by its spread in the training rows."""
        return self._surprise(self.model.residuals(rows))

    def _surprise(self, residuals: Residuals) -> Float[np.ndarray, "n c"]:
        return np.nan_to_num(residuals.values[:, -1] / self.learned.calibration.spread, copy=False)

    def watch(
        self, series: Series, start: int, with_curve: bool = False
    ) -> tuple[Float[np.ndarray, "n c"], dict[str, Alarms]]:
        """The surprise of the rows from `start` on, and each detector's alarms. Earlier rows are history."""
        learned, lead = self.learned, min(self.model.context * (self.model.settle > 0), start)
        stalls = find_stalls(self.stall_limits, series.part(start))
        with_history = self.standardised(without_stalls(series.part(start - lead), stalls))
        rows = with_history.part(lead)
        residuals = Residuals(self.model.residuals(with_history).values[lead:], rows.first)
        surprise, alarms = self._surprise(residuals), raise_alarms(learned.calibration, residuals, with_curve)
        del residuals  # the largest array of all
        return surprise, {
            "world_model": either(alarms, stalls),
            "no_model": either(raise_alarms(learned.no_model, _raw(rows), with_curve), stalls),
            **baseline_alarms(learned.autoregression, learned.hotelling, rows),
        }

    def forecast(self, rows: Series, starts: np.ndarray, horizon: int) -> Float[np.ndarray, "n h c"]:
        return forecasts.forecast(self.model, rows, starts, horizon)

    def forecast_errors(
        self, series: Series, start: int, usable: np.ndarray, horizon: int
    ) -> ForecastErrors | None:
        """Over the `usable` rows from `start` on. A sample is the forecast plus a training error."""
        rows, errors = self.standardised(series), self.learned.errors
        errors = errors[:, np.minimum(np.arange(horizon), errors.shape[1] - 1)]

        def ensemble(starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            draws = np.moveaxis(errors[rng.integers(len(errors), size=(len(starts), 1 + MEMBERS))], 1, -1)
            draws[..., 0] = 0
            return self.forecast(rows, starts, horizon)[..., None] + draws

        usable = np.r_[np.zeros(start, bool), usable]
        return forecasts.forecast_errors(ensemble, rows, usable, self.learned.change)

    def save(self, path: Path) -> None:
        saved = _Saved(
            self.columns.channels,
            self.columns.actions,
            self.columns.step,
            FORMAT,
            flattened(self.learned),
            self.name,
            self.learned.errors.shape[1],
            int(self.learned.calibration.rows),
            self.model if isinstance(self.model, Structural) else None,
            self.budget,
            self.stall_limits,
        )
        with RunFolder(path.parent).new_result(path.name, kind=SAVED_MONITOR):
            write_bytes(path, msgspec.json.encode(saved), SAVED_MONITOR)


def load(path: Path, choice: Choice | None, horizon: int) -> Monitor | FirstMonitor:
    """A file never chooses the code that runs, so a model that is not built in has to be named again."""
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is not a saved monitor. `wmplan monitor FILE --save {path}` makes one.")
    try:
        version = msgspec.json.decode(data := path.read_bytes(), type=_Version).format
        if version not in (1, 2):
            check_format(path, version, FORMAT)
        saved = msgspec.json.decode(data, type=_Saved)
        named = choice.name if choice else DEFAULT if set(":=") & set(saved.model) else saved.model
        if named != saved.model:
            raise InputError(f"{path} was fitted with the model {saved.model!r}. Name that in --model.")
        columns = Columns(saved.channels, saved.actions, saved.step)
        if version == 1:
            return FirstMonitor(columns, saved.arrays)
        return _rebuilt(columns, saved, choice or Choice(named), horizon)
    except InputError:
        raise
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a saved monitor, or is damaged: {error!r}") from None


def _rebuilt(columns: Columns, saved: _Saved, choice: Choice, horizon: int) -> Monitor:
    c, a, notes = len(columns.channels), len(columns.actions), []
    mean, std = (np.reshape(saved.arrays[name], c + a) for name in ("mean", "std"))
    made = None if saved.model == DEFAULT else choice.make(mean, std, c, saved.train_rows)

    def singles(*shapes: tuple[int, ...]) -> list[Any]:
        return [np.zeros(shape, np.float32) for shape in shapes]

    like = Learned(
        mean,
        std,
        np.zeros(c),
        np.zeros((_ERROR_PATHS, saved.horizon, c), np.float32),
        Calibration._make(singles(*Calibration.shapes(2 if made else 3, c))),
        Calibration._make(singles(*Calibration.shapes(1, c))),
        Hotelling(np.zeros((c, c)), np.zeros(())),
        Autoregression(np.zeros((c, LAGS + 1)), np.zeros(c), np.zeros(())),
        Probed._make(singles((c,), (), (c,))) if made else None,
        made.model.params if made and isinstance(made.model, Trained) else None,
    )
    learned: Learned = restored(like, saved.arrays)
    stall_limits = saved.stall_limits
    if saved.format == 2:
        stall_limits = (StallLimits(),) * c
        notes.append(_NO_STALL_LIMITS)
    if len(stall_limits) != c:
        raise ValueError("its limits do not fit its columns")
    if horizon > saved.horizon:
        notes.append(
            f"CRPS beyond {saved.horizon} rows uses the spread that the monitor saved for that horizon."
        )
    if made and learned.probed:
        if isinstance(made.model, Trained):
            made.model.params = learned.params
        if not np.allclose(fingerprint(made.model, c, a), learned.probed.fingerprint, 1e-3, 1e-3):
            notes.append(
                "the model forecasts otherwise than when the monitor was saved, so its limits may not fit."
            )
        model: Forecaster = Predicting(made.model, made.stride, learned.probed)
    elif saved.structural and saved.structural.fits(c, a):
        model = saved.structural
    else:
        raise ValueError("its model does not fit its columns")
    return Monitor(columns, saved.model, model, learned, stall_limits, saved.budget, tuple(notes))

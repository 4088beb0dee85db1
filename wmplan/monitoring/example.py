"""`wmplan monitor --example`: the simulated logs, and the checks that only a simulator allows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wmplan import metrics
from wmplan.core.errors import unknown
from wmplan.monitoring import motor, plants
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.forecasts import forecast
from wmplan.monitoring.outputs import rms_surprise
from wmplan.monitoring.results import ImpossibleEvent, SimulatorChecks
from wmplan.monitoring.series import Series
from wmplan.runs.folder import RunFolder, write_bytes

ROWS, TRAIN_ROWS, LEAD_ROWS = 9000, 3600, 1200  # the wear begins LEAD_ROWS before it is a fault
_CLIPS = 200
_PAST, _AFTER = 600, 60  # rows of a clip, before and after its event
_TOLERANCE = 0.25  # of the digital twin, in training standard deviations


class Example(NamedTuple):
    actions: str
    train_rows: int
    lead_rows: int


def log_path(folder: RunFolder, name: str) -> Path:
    if name not in (names := ("motor", *plants.PLANTS)):
        raise unknown("simulation", name, names)
    return folder.path / f"{name}.csv"


def write_log(path: Path, seed: int) -> Example:
    """`path` is from `log_path`. The log of another seed is kept, as an earlier result is."""
    name = path.stem
    rng = np.random.default_rng([seed, 0])
    if name == "motor":
        onset = int(rng.integers(7500, 8200))
        load = motor.loads(rng, ROWS).round(3)
        worn = motor.wear(ROWS, onset - LEAD_ROWS, onset)
        values = motor.with_sensor_noise(rng, motor.simulate(load, worn))
        columns = {"time_s": np.arange(ROWS), "load": load}
        columns |= zip(motor.CHANNELS, values.T.round(4), strict=True)
        faulty = np.arange(ROWS) >= onset
        made = Example("load", TRAIN_ROWS, LEAD_ROWS)
    else:
        plant = plants.PLANTS[name]
        faulty = plants.faults(rng)
        columns = {"time": plants.START + plants.STEP * np.arange(plants.ROWS)}
        columns |= {key: values.round(4) for key, values in plant.simulate(rng, faulty).items()}
        made = Example(plant.actions, plants.TRAIN_ROWS, 0)
    table = pd.DataFrame(columns | {"fault": 1 * faulty})
    content = table.to_csv(index=False, lineterminator="\n").encode()
    folder = RunFolder(path.parent)
    if folder.read_bytes(path.name) != content:
        with folder.new_result(path.name):
            write_bytes(path, content)
    return made


def checks(monitor: Monitor, seed: int) -> SimulatorChecks:
    """Scores impossible events and open-loop forecasts on new runs of the healthy motor."""
    order = [motor.CHANNELS.index(name) for name in monitor.columns.channels]
    rng = np.random.default_rng([seed, 1])
    load = np.stack([motor.loads(rng, _PAST + _AFTER) for _ in range(_CLIPS)])
    truth = np.stack([motor.simulate(each) for each in load])  # [clips rows c]
    seen = motor.with_sensor_noise(rng, truth)

    def series(obs: np.ndarray) -> Series:
        flat = obs.reshape(load.size, -1)[:, order]
        clock = np.arange(load.size) % load.shape[1]
        raw = Series(flat, load.reshape(-1, 1), clock == 0, np.ones(flat.shape, bool), clock)
        return monitor.standardised(raw)

    def peak(obs: np.ndarray) -> np.ndarray:
        surprise = rms_surprise(monitor.surprise(monitor.model.residuals(series(obs))))
        return surprise.reshape(load.shape)[:, _PAST - 10 : _PAST + 10].max(1)

    subtle = np.arange(_CLIPS) % 2 == 0
    jumped, reshaped = seen.copy(), seen.copy()
    jumped[:, _PAST:, motor.HEAT] += (rng.choice([-1, 1], _CLIPS) * np.where(subtle, 0.5, 3.0))[:, None]
    # Each band takes a level that the motor reaches, but never together with the others.
    change = np.where(subtle, 0.1, 0.4)[:, None, None]
    reshaped[:, _PAST:, motor.BANDS] += truth[:, _PAST:, motor.BANDS] * change * [-1, 1, -1]
    possible = peak(seen)
    events: dict[str, ImpossibleEvent] = {}
    for kind, impossible in ("temperature_jump", peak(jumped)), ("vibration_spectrum", peak(reshaped)):
        events[kind] = {
            "pairs": _CLIPS,
            **metrics.voe_scores(possible, impossible),
            "intervals": metrics.voe_intervals(possible, impossible),
            "subtle": metrics.voe_scores(possible[subtle], impossible[subtle]),
        }
    starts = np.arange(_CLIPS) * load.shape[1] + _PAST - 1
    predicted = forecast(monitor.model, series(seen), starts, _AFTER)
    real = series(truth).obs.reshape(truth.shape)
    rmse, persistence = (
        np.sqrt(((guess - real[:, _PAST:]) ** 2).mean((0, 2))).tolist()
        for guess in (predicted, series(seen).obs[starts, None])
    )
    within = metrics.tolerance_horizon(rmse, _TOLERANCE)
    return {
        "plausibility": events,
        "digital_twin": {
            "horizon": list(range(1, _AFTER + 1)),
            "rmse": rmse,
            "persistence_rmse": persistence,
            "tolerance": _TOLERANCE,
            "tolerance_horizon": within,
            "censored": within == _AFTER,
        },
    }

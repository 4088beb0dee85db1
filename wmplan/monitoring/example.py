"""`wmplan monitor --example`: the motor's log, and the checks that only a simulator allows."""

from pathlib import Path

import numpy as np

from wmplan import metrics
from wmplan.monitoring import motor
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.outputs import rms_surprise
from wmplan.monitoring.results import ImpossibleEvent, SimulatorChecks
from wmplan.monitoring.series import Series
from wmplan.runs.folder import RunFolder

ROWS, TRAIN_ROWS, LEAD_ROWS = 9000, 3600, 1200  # the wear begins LEAD_ROWS before it is a fault
_CLIPS, _PAST, _AFTER, _TOLERANCE = 200, 200, 60, 0.25
_HEAT, _BANDS = motor.CHANNELS.index("bearing_temperature"), slice(3, 6)


def write_log(folder: RunFolder, seed: int) -> Path:
    rng = np.random.default_rng([seed, 0])
    faulty, load = int(rng.integers(7500, 8200)), motor.loads(rng, ROWS).round(3)
    worn = motor.wear(ROWS, faulty - LEAD_ROWS, faulty)
    values = motor.with_sensor_noise(rng, motor.simulate(load, worn)).round(4).tolist()
    rows = [
        {
            "time_s": t,
            "load": load[t],
            **dict(zip(motor.CHANNELS, row, strict=True)),
            "fault": int(t >= faulty),
        }
        for t, row in enumerate(values)
    ]
    folder.created().write_csv("motor.csv", rows)
    return folder.path / "motor.csv"


def checks(monitor: Monitor, seed: int) -> SimulatorChecks:
    """Scores impossible events and open-loop forecasts on new runs of the healthy motor."""
    rng = np.random.default_rng([seed, 1])
    load = np.stack([motor.loads(rng, _PAST + _AFTER) for _ in range(_CLIPS)])
    truth = np.stack([motor.simulate(each) for each in load])  # [clips rows c]
    seen = motor.with_sensor_noise(rng, truth)

    def series(obs: np.ndarray) -> Series:
        flat, first = obs.reshape(load.size, -1), np.arange(load.size) % load.shape[1] == 0
        return monitor.standardised(Series(flat, load.reshape(-1, 1), first, np.ones(flat.shape, bool)))

    def peak(obs: np.ndarray) -> np.ndarray:
        return (
            rms_surprise(monitor.surprise(series(obs))).reshape(load.shape)[:, _PAST - 10 : _PAST + 10].max(1)
        )

    subtle, jumped, reshaped = np.arange(_CLIPS) % 2 == 0, seen.copy(), seen.copy()
    jumped[:, _PAST:, _HEAT] += (rng.choice([-1, 1], _CLIPS) * np.where(subtle, 0.5, 3.0))[:, None]
    # Each band takes a level that the motor reaches, but never together with the others.
    reshaped[:, _PAST:, _BANDS] += (
        truth[:, _PAST:, _BANDS] * np.where(subtle, 0.1, 0.4)[:, None, None] * [-1, 1, -1]
    )
    possible, events = peak(seen), dict[str, ImpossibleEvent]()
    for kind, impossible in ("temperature_jump", peak(jumped)), ("vibration_spectrum", peak(reshaped)):
        events[kind] = {
            "pairs": _CLIPS,
            **metrics.voe_scores(possible, impossible),
            "intervals": metrics.voe_intervals(possible, impossible),
            "subtle": metrics.voe_scores(possible[subtle], impossible[subtle]),
        }
    starts = np.arange(_CLIPS) * load.shape[1] + _PAST - 1
    no_noise = np.zeros((_CLIPS, _AFTER, len(motor.CHANNELS), 1), np.float32)
    forecast = monitor.model.rollouts(series(seen), starts, no_noise)[..., 0]
    real = series(truth).obs.reshape(truth.shape)
    rmse, persistence = (
        np.sqrt(((guess - real[:, _PAST:]) ** 2).mean((0, 2))).tolist()
        for guess in (forecast, series(seen).obs[starts, None])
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

"""What `wmplan.monitor` returns and stores in monitor.json."""

from typing import Literal, NotRequired, TypedDict

from wmplan.metrics import Interval
from wmplan.metrics.alarms import AlarmRates
from wmplan.metrics.physics import VoeScores


class LeadTime(TypedDict):
    threshold: float  # as a multiple of the detector's default
    faults: int
    detected: int
    median_lead: float | None  # negative for a delay
    unit: Literal["seconds", "rows"]
    false_alarms_per_hour: float | None  # None for logs without times
    healthy_rows_in_alarm: float | None  # a share


class DetectorScores(AlarmRates):
    """One detector against the labels. Without labels, only `alarm_rows` has a value."""

    alarm_rows: int
    tp: int | None
    fp: int | None
    fn: int | None
    tn: int | None
    lead_time: LeadTime | None  # at the default threshold
    lead_curve: NotRequired[list[LeadTime]]  # at each multiple of the threshold


class LabelScores(DetectorScores):
    """The world model's scores, with those of the other detectors by name."""

    baselines: dict[str, DetectorScores]  # "no_model" is the same rule on the raw channels


class ForecastErrors(TypedDict):
    """Each list has an entry for each horizon."""

    horizon: list[int]  # in rows
    forecasts: list[int]  # how many were scored
    mase: list[float]
    persistence_mase: list[float]
    crps: list[float]  # in training standard deviations


class ModelWorth(TypedDict):
    adds: bool | None  # whether it does better than the same rule without a model; None if nothing shows it
    text: str


class BudgetResult(TypedDict):
    allowed: float
    unit: str
    achieved: float | None  # on the healthy scored rows, in that unit
    within: bool | None
    false_alarms: int
    healthy_rows: int
    labelled: bool  # without labels every alarm counts as false


class ModelScores(DetectorScores):
    fidelity: ForecastErrors | None
    budget: BudgetResult | None


class AlarmEvent(TypedDict):
    row: int  # where it starts, numbered as in the file
    time: str | float | None
    rows: int  # how long it lasts
    peak: float  # its highest score
    channels: list[str]  # the channel that is in alarm longest comes first


class LogResult(LabelScores):
    file: str
    csv: str  # the name of the file with a line for each scored row
    channels: list[str]
    train_rows: int
    rows: int  # that were scored
    alarm_count: int
    alarms: list[AlarmEvent]  # only the first ones, if there are many
    fidelity: ForecastErrors | None
    predictors: dict[str, str]  # by channel, the cycles and columns from which the default model predicts it


class ImpossibleEvent(VoeScores):
    pairs: int
    intervals: dict[str, Interval]  # by score
    subtle: VoeScores  # on the half of the pairs with the smaller change


class DigitalTwin(TypedDict):
    horizon: list[int]  # in rows
    rmse: list[float]  # in training standard deviations
    persistence_rmse: list[float]
    tolerance: float
    tolerance_horizon: int
    censored: bool  # whether the error is still within the tolerance at the last horizon


class SimulatorChecks(TypedDict, total=False):
    """Present only for the simulated motor."""

    plausibility: dict[str, ImpossibleEvent]
    digital_twin: DigitalTwin


class PooledScores(LabelScores):
    """Over all logs."""

    model: str  # the one that raises the alarms
    models: dict[str, ModelScores]  # that one, and those that it is compared with
    worth: ModelWorth | None  # None if it was not measured
    budget: BudgetResult | None  # of false alarms
    rows: int  # that were scored
    lead_rows: int  # how early an alarm may count
    fidelity: ForecastErrors | None


class MonitorScores(PooledScores, SimulatorChecks):
    format: int
    folder: str
    files: list[LogResult]
    warnings: list[str]
    wall_seconds: float


class MonitorResult(MonitorScores):
    report: str  # the path of the HTML file


class Trace(TypedDict):
    """A log, downsampled for drawing. A point is the maximum over a block of rows, or None without data."""

    file: str
    rows: list[int]  # the first row of each block
    train_rows: int
    signals: dict[str, list[list[float | None]]]  # by channel, [2 blocks]: the minima and the maxima
    surprise: list[float | None]
    score: list[float | None]
    alarm: list[float | None]
    label: list[float | None] | None


class StoredResult(MonitorScores):
    traces: list[Trace]

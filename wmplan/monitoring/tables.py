"""Tables of `wmplan monitor`."""

from collections.abc import Mapping

from wmplan.monitoring.results import (
    DetectorScores,
    DigitalTwin,
    ForecastErrors,
    ImpossibleEvent,
    MonitorScores,
)
from wmplan.report.cells import NOT_MEASURED, Table, cell, percent, two

NAMES = {
    "world_model": "world model",
    "no_model": "no model, same rule",
    "autoregression": "linear autoregression",
    "hotelling_t2": "Hotelling T²",
    "always_alarm": "always alarm",
}
_HORIZONS = (1, 2, 5, 10, 20, 50)


def detectors(result: MonitorScores) -> dict[str, DetectorScores]:
    """By the name that is shown."""
    models = result["models"]
    own: Mapping[str, DetectorScores] = models if len(models) > 1 else {NAMES["world_model"]: result}
    return {**own, **{NAMES[name]: scores for name, scores in result["baselines"].items()}}


def conclusions(result: MonitorScores) -> list[str]:
    lines = [result["worth"]["text"]] if result["worth"] else []
    if budget := result["budget"]:
        counted = "healthy rows" if budget["labelled"] else "rows without labels, so every alarm counts"
        state = {True: "kept", False: "EXCEEDED", None: NOT_MEASURED}[budget["within"]]
        lines.append(
            f"Budget of false alarms, {budget['allowed']:g} {budget['unit']}: {state}. Achieved: "
            f"{cell(budget['achieved'])}, from {budget['false_alarms']:,} in {budget['healthy_rows']:,} "
            f"{counted}."
        )
    return lines


def _rates(scores: DetectorScores) -> list[str]:
    shares = (cell(scores[name], percent) for name in ("false_alarm_rate", "missed_alarm_rate"))
    return [cell(scores["f1"], "{:.3f}".format), *shares]


def tables(result: MonitorScores, max_alarms: int) -> list[Table]:
    found = [_scores(result), *_lead(result), _forecasts(result["fidelity"]), *_models(result)]
    if "digital_twin" in result:
        found += [_impossible_events(result["plausibility"]), _digital_twin(result["digital_twin"])]
    return [*found, *_predictors(result, max_alarms), _files(result), _alarms(result, max_alarms)]


def _scores(result: MonitorScores) -> Table:
    if result["tp"] is None:
        counts = {name: found["alarm_rows"] for name, found in detectors(result).items()}
        shares = [[name, str(count), percent(count / result["rows"])] for name, count in counts.items()]
        note = "F1 is not measured: --label names a column of labels."
        return Table("Rows in alarm", ["", "rows", "share"], shares, note)
    rows = [
        [name, *_rates(f), *map(str, (f["tp"], f["fp"], f["fn"], f["tn"]))]
        for name, f in detectors(result).items()
    ]
    note = "Scored rows, pooled over logs, with no point adjustment. An early alarm counts as false here."
    header = ["", "F1", "false alarm rate", "missed alarm rate", "TP", "FP", "FN", "TN"]
    return Table("Against the labels", header, rows, note)


def _lead(result: MonitorScores) -> list[Table]:
    if not result["lead_time"]:
        return []
    rows = [
        [
            name,
            f"{lead['detected']} of {lead['faults']}",
            *(cell(lead[key]) for key in ("median_lead", "false_alarms_per_hour")),
            cell(lead["healthy_rows_in_alarm"], percent),
        ]
        for name, scores in detectors(result).items()
        if (lead := scores["lead_time"])
    ]
    header = ["", "faults detected", f"median lead ({result['lead_time']['unit']})", "false alarms per hour"]
    note = (
        f"A negative lead is a delay. An alarm counts from {result['lead_rows']} rows before a fault to its "
        "end, and is false elsewhere. One that never stops is one false alarm, so read the last column too."
    )
    return [Table("Lead time", [*header, "healthy rows in alarm"], rows, note)]


def _by_horizon(title: str, horizons: list[int], columns: dict[str, list[float]], note: str) -> Table:
    rows = [
        [str(horizon), *(cell(values[i]) for values in columns.values())]
        for i, horizon in enumerate(horizons)
        if horizon in (*_HORIZONS, horizons[-1])
    ]
    return Table(title, ["horizon (rows)", *columns], rows, note)


def _forecasts(curves: ForecastErrors | None) -> Table:
    if not curves:
        return Table("Forecasts", [], [], "Not measured: no two healthy rows follow each other.")
    note = "Open loop, on scored rows that are not labelled faulty. CRPS is in training standard deviations."
    columns = {"MASE": curves["mase"], "persistence MASE": curves["persistence_mase"], "CRPS": curves["crps"]}
    return _by_horizon("Forecasts", curves["horizon"], columns, note)


def _models(result: MonitorScores) -> list[Table]:
    curves = {name: found["fidelity"] for name, found in result["models"].items() if found["fidelity"]}
    if len(curves) < 2 or not result["fidelity"]:
        return []
    columns = {f"MASE, {name}": found["mase"] for name, found in curves.items()}
    columns |= {f"CRPS, {name}": found["crps"] for name, found in curves.items()}
    return [_by_horizon("Models", result["fidelity"]["horizon"], columns, "On the same starts.")]


def _predictors(result: MonitorScores, limit: int) -> list[Table]:
    rows = [[log["file"], *pair] for log in result["files"] for pair in log["predictors"].items()]
    note = (
        f"{min(limit, len(rows))} of {len(rows)}. The other channels are predicted from their own past alone."
    )
    return [Table("What the model uses", ["", "channel", "predicted from"], rows[:limit], note)] * bool(rows)


def _impossible_events(kinds: dict[str, ImpossibleEvent]) -> Table:
    rows = [
        [
            kind.replace("_", " "),
            str(scores["pairs"]),
            *(cell(scores["intervals"][name], two) for name in ("pairwise_acc", "abs_auroc")),
            two(scores["subtle"]["abs_auroc"]),
        ]
        for kind, scores in kinds.items()
    ]
    header = ["", "pairs", "pair accuracy", "AUROC", "AUROC, subtle half"]
    return Table("Impossible events", header, rows, "Twins are the same run up to the event. Chance is 0.5.")


def _digital_twin(curves: DigitalTwin) -> Table:
    note = (
        "Open loop under new loads, against the simulator without noise, in training standard deviations. "
        f"RMSE stays within {curves['tolerance']} for "
        f"{'at least ' * curves['censored']}{curves['tolerance_horizon']} rows."
    )
    columns = {"RMSE": curves["rmse"], "persistence": curves["persistence_rmse"]}
    return _by_horizon("As a digital twin", curves["horizon"], columns, note)


def _files(result: MonitorScores) -> Table:
    labelled = result["tp"] is not None
    rows = [
        [log["file"], *(str(log[key]) for key in ("train_rows", "rows", "alarm_count", "alarm_rows"))]
        + (_rates(log) if labelled else [])
        for log in result["files"]
    ]
    header = ["", "training rows", "scored rows", "alarms", "rows in alarm"]
    return Table("Logs", header + ["F1", "false alarm rate", "missed alarm rate"] * labelled, rows)


def _alarms(result: MonitorScores, limit: int) -> Table:
    rows = [
        [
            log["file"],
            str(alarm["row"]),
            NOT_MEASURED if alarm["time"] is None else str(alarm["time"]),
            str(alarm["rows"]),
            cell(alarm["peak"]),
            ", ".join(alarm["channels"]),
        ]
        for log in result["files"]
        for alarm in log["alarms"]
    ][:limit]
    total = sum(log["alarm_count"] for log in result["files"])
    note = (
        f"{len(rows)} of {total}. Each log's CSV in {result['folder']} has every row." if total else "None."
    )
    return Table("Alarms", ["", "from row", "time", "rows", "peak score", "channels"], rows, note)

"""Tables of `wmplan monitor`."""

from typing import Any

from wmplan.report.cells import NOT_MEASURED, Table, cell, percent, two

NAMES = {
    "world_model": "world model",
    "autoregression": "linear autoregression",
    "hotelling_t2": "Hotelling T²",
    "always_alarm": "always alarm",
}
_COUNTS, _HORIZONS = ("tp", "fp", "fn", "tn"), (1, 2, 5, 10, 20, 50)


def detectors(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By the name that is shown. Empty without labels."""
    found = {"world_model": result} | result["baselines"] if result["baselines"] else {}
    return {NAMES[name]: figures for name, figures in found.items()}


def _rates(figures: dict[str, Any]) -> list[str]:
    shares = (cell(figures[name], percent) for name in ("false_alarm_rate", "missed_alarm_rate"))
    return [cell(figures["f1"], "{:.3f}".format), *shares]


def tables(result: dict[str, Any], most_alarms: int) -> list[Table]:
    found = [_scores(result), *_lead(result), _forecasts(result["fidelity"])]
    if "digital_twin" in result:
        found += [_twins(result["plausibility"]), _digital_twin(result["digital_twin"])]
    return [*found, _files(result), _alarms(result, most_alarms)]


def _scores(result: dict[str, Any]) -> Table:
    if not detectors(result):
        return Table("Against the labels", [], [], "Not measured: --label names a column of labels.")
    rows = [
        [name, *_rates(f), *(str(f[count]) for count in _COUNTS)] for name, f in detectors(result).items()
    ]
    note = "Scored rows, pooled over logs, with no point adjustment. An early alarm counts as false here."
    header = ["", "F1", "false alarm rate", "missed alarm rate", *map(str.upper, _COUNTS)]
    return Table("Against the labels", header, rows, note)


def _lead(result: dict[str, Any]) -> list[Table]:
    if not result["lead_time"]:
        return []
    rows = [
        [
            name,
            f"{lead['detected']} of {lead['faults']}",
            *(cell(lead[key]) for key in ("median_lead", "false_alarms_per_hour")),
            cell(lead["healthy_rows_in_alarm"], percent),
        ]
        for name, figures in detectors(result).items()
        for lead in [figures["lead_time"]]
    ]
    header = ["", "faults detected", f"median lead ({result['lead_time']['unit']})", "false alarms per hour"]
    note = (
        f"A negative lead is a delay. An alarm counts from {result['lead_rows']} rows before a fault to its "
        "end, and is false elsewhere. One that never stops is one false alarm, so read the last column too."
    )
    return [Table("Lead time", [*header, "healthy rows in alarm"], rows, note)]


def _by_horizon(title: str, curves: dict[str, Any], columns: dict[str, str], note: str) -> Table:
    rows = [
        [str(horizon), *(cell(curves[key][i]) for key in columns)]
        for i, horizon in enumerate(curves["horizon"])
        if horizon in (*_HORIZONS, curves["horizon"][-1])
    ]
    return Table(title, ["horizon (rows)", *columns.values()], rows, note)


def _forecasts(curves: dict[str, Any] | None) -> Table:
    if not curves:
        return Table("Forecasts", [], [], "Not measured: no two healthy rows follow each other.")
    note = "Open loop, on scored rows that are not labelled faulty. CRPS is in training standard deviations."
    columns = {"mase": "MASE", "persistence_mase": "persistence MASE", "crps": "CRPS"}
    return _by_horizon("Forecasts", curves, columns, note)


def _twins(kinds: dict[str, Any]) -> Table:
    rows = [
        [
            kind.replace("_", " "),
            str(figures["pairs"]),
            *(cell(figures["intervals"][name], two) for name in ("pairwise_acc", "abs_auroc")),
            two(figures["subtle"]["abs_auroc"]),
        ]
        for kind, figures in kinds.items()
    ]
    header = ["", "pairs", "pair accuracy", "AUROC", "AUROC, subtle half"]
    return Table("Impossible events", header, rows, "Twins are the same run up to the event. Chance is 0.5.")


def _digital_twin(curves: dict[str, Any]) -> Table:
    note = (
        "Open loop under new loads, against the simulator without noise, in training standard deviations. "
        f"RMSE stays within {curves['tolerance']} for "
        f"{'at least ' * curves['censored']}{curves['tolerance_horizon']} rows."
    )
    return _by_horizon("As a digital twin", curves, {"rmse": "RMSE", "persistence_rmse": "persistence"}, note)


def _files(result: dict[str, Any]) -> Table:
    labelled = bool(result["baselines"])
    rows = [
        [log["file"], *(str(log[key]) for key in ("train_rows", "rows", "alarm_count", "alarm_rows"))]
        + (_rates(log) if labelled else [])
        for log in result["files"]
    ]
    header = ["", "training rows", "scored rows", "alarms", "rows in alarm"]
    return Table("Logs", header + ["F1", "false alarm rate", "missed alarm rate"] * labelled, rows)


def _alarms(result: dict[str, Any], most: int) -> Table:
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
    ][:most]
    total = sum(log["alarm_count"] for log in result["files"])
    note = (
        f"{len(rows)} of {total}. Each log's CSV in {result['folder']} has every row." if total else "None."
    )
    return Table("Alarms", ["", "from row", "time", "rows", "peak score", "channels"], rows, note)

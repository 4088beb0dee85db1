"""The monitor's section of a report."""

from wmplan.monitoring import figures, tables
from wmplan.monitoring.results import StoredResult
from wmplan.report.canvas import Drawing, as_pictures
from wmplan.report.sections import Section


def section(result: StoredResult) -> Section:
    logs, drawn = len(result["files"]), len(result["traces"])
    lead = f"{logs} log(s), {result['rows']:,} scored rows, {result['alarm_rows']:,} of them in alarm."
    caption = "Grey: training rows. Orange: labelled faults. Red: alarms, which start at a score of 1."
    pictures = as_pictures(
        [
            Drawing(
                "Lead time against false alarms",
                "Each detector at 0.5 to 3 times its threshold; the large dot is the threshold itself.",
                figures.lead_against_false_alarms(result),
            ),
            Drawing("Error against horizon", "", figures.forecasts(result["fidelity"])),
        ]
    )
    for trace in result["traces"]:  # one at a time, since each figure is large
        pictures += as_pictures([Drawing(trace["file"], caption, figures.signals(trace))])
    lead += f" The first {drawn} are drawn." * (drawn < logs)
    return Section(
        "Monitor",
        " ".join([*tables.conclusions(result), lead]),
        result["warnings"],
        tables.tables(result, 500),
        pictures,
    )

"""The commands that work on users' own files."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Json, Set, answer, app


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@app.command()
def monitor(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="Logs: CSV (also compressed), xlsx or Parquet."),
    ] = None,
    train_rows: Annotated[int | None, _text("N", "Healthy rows at the start. Default: a third.")] = None,
    label: Annotated[str | None, _text("COLUMN", "1 in a fault, else 0. Faults are not trained on.")] = None,
    ignore: Annotated[str, _text("A,B", "Columns to leave out.")] = "",
    actions: Annotated[str, _text("A,B", "Columns of commands, which are inputs and never alarm.")] = "",
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: runs/monitor.")] = None,
    save: Annotated[Path | None, _text("FILE", "Save the fitted monitor.")] = None,
    load: Annotated[Path | None, _text("FILE", "Apply a saved monitor, and fit nothing.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Use the simulated motor.")] = False,
    horizon: Annotated[int, typer.Option(help="Rows in the forecast curves.")] = 20,
    lead_rows: Annotated[int | None, _text("N", "How early an alarm may count. Default: 60.")] = None,
    seed: int = 0,
    time: Annotated[str, _text("COLUMN", "Or none. Default: found by its name.")] = "",
    episode: Annotated[str, _text("COLUMN", "No window crosses from one episode to the next.")] = "",
    gap: Annotated[float, typer.Option(help="No window crosses a pause of more usual steps.")] = 10.0,
    date_order: Annotated[str, _text("ORDER", "day-first or month-first.")] = "",
    time_format: Annotated[str, _text("FORMAT", "As for strptime, such as %M:%S.")] = "",
    time_unit: Annotated[str, _text("UNIT", "Of times that are numbers: ns, us, ms, s, min, h or d.")] = "",
    repeated_times: Annotated[str, typer.Option(help="refuse, first, last or keep.")] = "refuse",
    decimal: Annotated[str, _text("MARK", "A point or a comma.")] = "",
    header_line: Annotated[int, _text("N", "The row that names the columns.")] = 0,
    encoding: Annotated[str, _text("NAME", "Default: UTF-8.")] = "utf-8-sig",
    as_json: Json = False,
    separator: Annotated[str, _text("MARK", "One character, tab or space. Default: found.")] = "",
    missing: Annotated[
        list[str] | None, _text("A,B", "Values that mean no reading, such as -9999, ERR or flow=0.")
    ] = None,
    model: Annotated[
        list[str] | None, _text("NAME", "default, chronos, rssm or module:object. Several are compared.")
    ] = None,
    false_alarms: Annotated[str | None, _text("RATE", "A budget, such as 1/day or 1% of the rows.")] = None,
    period: Annotated[str | None, _text("SPAN", "Of a cycle, such as 8h. Default: day and week.")] = None,
    simulate: Annotated[str, _text("NAME", "Use the simulated cycles, load, modes or relation.")] = "",
) -> None:
    """Fit a world model on the healthy start of each sensor log, and raise alarms on the rest."""
    options: dict[str, Any] = {"actions": actions, "out": out, "save": save, "load": load, "seed": seed}
    options |= {"simulated": simulate or example, "horizon": horizon, "lead_rows": lead_rows}
    options |= {"model": model or None, "false_alarms": false_alarms, "period": period}
    options |= {"time": time, "episode": episode, "gap": gap, "date_order": date_order, "decimal": decimal}
    options |= {"time_format": time_format, "time_unit": time_unit, "repeated_times": repeated_times}
    options |= {"header_line": header_line, "encoding": encoding, "separator": separator}
    options |= {"missing": ", ".join(missing or ())}
    answer(
        lambda: wmplan.monitor(files or (), train_rows, label, ignore, **options), display.monitor, as_json
    )


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    out: Annotated[Path, typer.Option(help="The dataset's folder, such as pillars-v0.")],
    as_json: Json = False,
) -> None:
    """Write the episodes that a run trained on as a Minari dataset."""
    answer(lambda: wmplan.export(run, out), display.export, as_json)


@app.command()
def video(
    generated: Annotated[Path, typer.Argument(help="A folder of generated clips.")],
    reference: Annotated[Path, typer.Argument(help="A folder of real ones with the same names.")],
    backbone: Annotated[
        str | None, _text("NAME", "Or a folder, or none. Default: facebook/dinov2-small.")
    ] = None,
    alternative: Annotated[
        list[Path] | None, _text("DIR", "Clips under other actions; may be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: runs/video.")] = None,
    overrides: Set = None,
    as_json: Json = False,
    generated_fps: Annotated[float | None, _text("N", "Frames a second. Default: as in the files.")] = None,
    reference_fps: Annotated[float | None, _text("N", "The same, for the real clips.")] = None,
) -> None:
    """Score any model's clips against their references."""
    options: dict[str, Any] = {"alternatives": alternative or (), "out": out}
    options |= {"generated_fps": generated_fps, "reference_fps": reference_fps}
    answer(
        lambda: wmplan.video(generated, reference, backbone, overrides or (), **options),
        display.video,
        as_json,
    )


@app.command()
def pairs(
    out: Annotated[Path, typer.Option(help="The folder for the videos and their index.")],
    env: Annotated[str, typer.Option(help="A MuJoCo task.")] = "ball",
    count: Annotated[int, typer.Option("--pairs", help="Of each kind of violation.")] = 50,
    kinds: Annotated[str, _text("A,B", "Default: all.")] = "",
    size: Annotated[int, typer.Option(help="The side of a frame, in pixels.")] = 256,
    seed: int = 0,
    lossless: Annotated[bool, typer.Option("--lossless", help="Write FFV1 in .mkv, not .mp4.")] = False,
    as_json: Json = False,
) -> None:
    """Write possible and impossible clips as video files, for any video model to score."""
    options: dict[str, Any] = {"kinds": kinds, "size": size, "seed": seed, "lossless": lossless}
    answer(lambda: wmplan.pairs(out, env, count, **options), display.pairs, as_json)


@app.command()
def surprise(
    clips: Annotated[Path, typer.Argument(help="A folder from `wmplan pairs`, or a split of IntPhys 2.")],
    scores: Annotated[Path | None, _text("FILE", "A CSV with each clip's name and surprise.")] = None,
    scorer: Annotated[str | None, _text("NAME", "vjepa2, difference or module:function.")] = None,
    window: Annotated[int, typer.Option(help="Frames in a window of vjepa2.")] = 48,
    context: Annotated[int, typer.Option(help="Frames of a window from which it predicts the rest.")] = 12,
    stride: Annotated[int, typer.Option(help="Frames from one window to the next.")] = 2,
    frame_step: Annotated[
        int | None, _text("N", "Score every Nth frame. Default: 1; 10 on IntPhys 2.")
    ] = None,
    minutes: Annotated[float | None, _text("N", "Start no pair after this long.")] = None,
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: runs/surprise.")] = None,
    as_json: Json = False,
) -> None:
    """Score a video model's surprise at impossible clips against their possible twins."""
    options: dict[str, Any] = {"window": window, "context": context, "stride": stride, "out": out}
    options |= {"frame_step": frame_step, "minutes": minutes}
    answer(lambda: wmplan.surprise(clips, scores, scorer, **options), display.surprise, as_json)


@app.command()
def rate(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of clips.")],
    out: Annotated[Path, typer.Option(help="The HTML file.")] = Path("rate.html"),
    as_json: Json = False,
) -> None:
    """Write a blind, shuffled page on which people rate clips and save a CSV."""
    answer(lambda: wmplan.rate(folders, out), display.rate, as_json)


@app.command()
def agreement(
    results: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders with video scores.")],
    ratings: Annotated[list[Path], _text("FILE", "One rater's CSV; may be repeated.")],
    as_json: Json = False,
) -> None:
    """Correlate people's ratings with the video metrics."""
    answer(lambda: wmplan.agreement(results, ratings), display.agreement, as_json)

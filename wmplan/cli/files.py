"""The commands that work on users' own files."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Json, Set, answer, app, option


@app.command()
def monitor(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="Logs: CSV (also compressed), xlsx or Parquet."),
    ] = None,
    train_rows: Annotated[int | None, option("N", "Healthy rows at the start. Default: a third.")] = None,
    label: Annotated[str | None, option("COLUMN", "1 in a fault, else 0. Faults are not trained on.")] = None,
    ignore: Annotated[str, option("A,B", "Columns to leave out.")] = "",
    actions: Annotated[str, option("A,B", "Columns of commands, which are inputs and never alarm.")] = "",
    model: Annotated[
        list[str] | None, option("NAME", "default, chronos, rssm or module:object. Several are compared.")
    ] = None,
    false_alarms: Annotated[str | None, option("RATE", "A budget, such as 1/day or 1% of the rows.")] = None,
    period: Annotated[str | None, option("SPAN", "Of a cycle, such as 8h. Default: day and week.")] = None,
    horizon: Annotated[int, typer.Option(help="Rows in the forecast curves.")] = 20,
    lead_rows: Annotated[int | None, option("N", "How early an alarm may count. Default: 60.")] = None,
    seed: int = 0,
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: runs/monitor.")] = None,
    save: Annotated[Path | None, option("FILE", "Save the fitted monitor.")] = None,
    load: Annotated[Path | None, option("FILE", "Apply a saved monitor, and fit nothing.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Use the simulated motor.")] = False,
    simulate: Annotated[str, option("NAME", "Use the simulated cycles, load, modes or relation.")] = "",
    time: Annotated[str, option("COLUMN", "Or none. Default: found by its name.")] = "",
    episode: Annotated[str, option("COLUMN", "No window crosses from one episode to the next.")] = "",
    gap: Annotated[float, typer.Option(help="No window crosses a pause of more usual steps.")] = 10.0,
    date_order: Annotated[str, option("ORDER", "day-first or month-first.")] = "",
    time_format: Annotated[str, option("FORMAT", "As for strptime, such as %M:%S.")] = "",
    time_unit: Annotated[str, option("UNIT", "Of times that are numbers: ns, us, ms, s, min, h or d.")] = "",
    repeated_times: Annotated[str, typer.Option(help="refuse, first, last or keep.")] = "refuse",
    separator: Annotated[str, option("MARK", "One character, tab or space. Default: found.")] = "",
    decimal: Annotated[str, option("MARK", "A point or a comma.")] = "",
    header_line: Annotated[int, option("N", "The row that names the columns.")] = 0,
    encoding: Annotated[str, option("NAME", "Default: UTF-8.")] = "utf-8-sig",
    missing: Annotated[
        list[str] | None, option("A,B", "Values that mean no reading, such as -9999, ERR or flow=0.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit a world model on the healthy start of each sensor log, and raise alarms on the rest."""
    options: dict[str, Any] = {"actions": actions, "model": model or None, "false_alarms": false_alarms}
    options |= {"period": period, "horizon": horizon, "lead_rows": lead_rows, "seed": seed}
    options |= {"out": out, "save": save, "load": load, "simulated": simulate or example}
    options |= {"time": time, "episode": episode, "gap": gap, "repeated_times": repeated_times}
    options |= {"date_order": date_order, "time_format": time_format, "time_unit": time_unit}
    options |= {"separator": separator, "decimal": decimal, "header_line": header_line}
    options |= {"encoding": encoding, "missing": ", ".join(missing or ())}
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
        str | None, option("NAME", "Or a folder, or none. Default: facebook/dinov2-small.")
    ] = None,
    alternative: Annotated[
        list[Path] | None, option("DIR", "Clips under other actions; may be repeated.")
    ] = None,
    generated_fps: Annotated[float | None, option("N", "Frames a second. Default: as in the files.")] = None,
    reference_fps: Annotated[float | None, option("N", "The same, for the real clips.")] = None,
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: runs/video.")] = None,
    overrides: Set = None,
    as_json: Json = False,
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
    kinds: Annotated[str, option("A,B", "Default: all.")] = "",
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
    scores: Annotated[Path | None, option("FILE", "A CSV with each clip's name and surprise.")] = None,
    scorer: Annotated[str | None, option("NAME", "vjepa2, difference or module:function.")] = None,
    window: Annotated[int, typer.Option(help="Frames in a window of vjepa2.")] = 48,
    context: Annotated[int, typer.Option(help="Frames of a window from which it predicts the rest.")] = 12,
    stride: Annotated[int, typer.Option(help="Frames from one window to the next.")] = 2,
    frame_step: Annotated[
        int | None, option("N", "Score every Nth frame. Default: 1; 10 on IntPhys 2.")
    ] = None,
    minutes: Annotated[float | None, option("N", "Start no pair after this long.")] = None,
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
    ratings: Annotated[list[Path], option("FILE", "One rater's CSV; may be repeated.")],
    as_json: Json = False,
) -> None:
    """Correlate people's ratings with the video metrics."""
    answer(lambda: wmplan.agreement(results, ratings), display.agreement, as_json)

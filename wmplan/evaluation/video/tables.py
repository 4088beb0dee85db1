"""Tables of video metrics, and of their agreement with ratings."""

from wmplan.evaluation.video.results import Agreement, FolderScores, Measured, NotMeasured, VideoScores
from wmplan.report.cells import NOT_MEASURED, Table, cell, two
from wmplan.report.sections import Section

_TITLES = {"psnr": "PSNR (dB)", "ssim": "SSIM", "lpips": "LPIPS", "fvd": "FVD"}


def metric_title(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ").replace("jepa", "JEPA").replace("frechet", "Fréchet")


def _row(name: str, figure: Measured | NotMeasured) -> list[str]:
    title, dimension = metric_title(name), figure["dimension"] or ""
    if figure["value"] is None:
        return [title, dimension, NOT_MEASURED, "", "", figure["not_measured"]]
    value, original = figure["value"], figure["substitute_for"]
    return [
        title + " (lower is better)" * figure["lower_is_better"],
        dimension,
        cell(value["mean"] if value["low"] is None else value),
        *("" if x is None else cell(x) for x in (figure["reference"], figure["score"])),
        figure["backbone"] + f", a substitute for {original}" * bool(original),
    ]


def video(result: VideoScores) -> list[Table]:
    note = f"{result['clips']} pairs; 95% intervals. Substitutes do not compare with published figures."
    if result.get("drawn_from_states"):
        note += " The simulator rendered the clips from decoded states."
    header = ["", "dimension", "generated", "reference", "score", "measured with"]
    rows = [_row(*item) for item in result["metrics"].items()]
    composite = result["ewm_style"]
    averaged = ", ".join(map(metric_title, composite["averages"]))
    return [
        Table("Video", header, rows, "\n".join([note, *result["warnings"]])),
        Table(
            "Dimensions",
            [*result["dimensions"], "EWM-style"],
            [[*(cell(value, two) for value in result["dimensions"].values()), f"{composite['value']:.1f}"]],
            f"EWM-style is 100 times the mean score of: {averaged}.",
        ),
    ]


def agreement(result: Agreement) -> list[Table]:
    rows = [
        [
            metric_title(name),
            str(c["clips"]),
            cell(c["pearson"], two),
            cell(c["spearman"], two),
            c["backbone"],
        ]
        for name, c in result["correlations"].items()
    ]
    note = (
        f"Each clip's mean rating, from {result['raters']} file(s). {result['rated_but_not_scored']} rated "
        "clip(s) have no scores. The intervals treat clips as independent."
    )
    header = ["", "clips", "Pearson", "Spearman", "measured with"]
    return [Table("Agreement with ratings", header, rows, note)]


def section(result: FolderScores) -> Section:
    lead = f"{result['generated']} against {result['reference']}."
    return Section("Video metrics", lead, [], video(result), [])

"""Tables of video metrics, and of their agreement with ratings."""

from typing import Any

from wmplan.report.cells import NOT_MEASURED, Table, cell, two
from wmplan.report.sections import Section


def title(name: str) -> str:
    return {"psnr": "PSNR (dB)", "ssim": "SSIM"}.get(
        name, name.replace("_", " ").replace("jepa", "JEPA").replace("frechet", "Fréchet")
    )


def _row(name: str, figure: dict[str, Any]) -> list[str]:
    start = [
        title(name) + " (lower is better)" * figure.get("lower_is_better", False),
        figure["dimension"] or "",
    ]
    if not figure["value"]:
        return [*start, NOT_MEASURED, "", "", figure["not_measured"]]
    value = figure["value"] if figure["value"]["low"] is not None else figure["value"]["mean"]
    others = ("" if figure[key] is None else cell(figure[key]) for key in ("reference", "score"))
    original = figure["substitute_for"]
    return [
        *start,
        cell(value),
        *others,
        figure["backbone"] + f", a substitute for {original}" * bool(original),
    ]


def video(result: dict[str, Any]) -> list[Table]:
    if "not_applicable" in result:
        return [Table("Video", [], [], f"Not applicable, since {result['not_applicable']}.")]
    note = f"{result['clips']} pairs; 95% intervals. Substitutes do not compare with published figures."
    if result.get("drawn_from_states"):
        note += " The clips are drawn by the simulator from decoded states."
    header = ["", "dimension", "generated", "reference", "score", "taken with"]
    composite = result["ewm_style"]
    return [
        Table(
            "Video",
            header,
            [_row(*item) for item in result["metrics"].items()],
            "\n".join([note, *result["warnings"]]),
        ),
        Table(
            "Dimensions",
            [*result["dimensions"], "EWM-style"],
            [[*(cell(value, two) for value in result["dimensions"].values()), f"{composite['value']:.1f}"]],
            f"EWM-style is 100 times the mean score of: {', '.join(map(title, composite['averages']))}.",
        ),
    ]


def agreement(result: dict[str, Any]) -> list[Table]:
    rows = [
        [title(name), str(c["clips"]), cell(c["pearson"], two), cell(c["spearman"], two), c["backbone"]]
        for name, c in result["correlations"].items()
    ]
    note = (
        f"Each clip's mean rating, from {result['raters']} file(s). {result['rated_but_not_scored']} rated "
        "clip(s) have no scores. The intervals treat clips as independent."
    )
    return [Table("Agreement with ratings", ["", "clips", "Pearson", "Spearman", "taken with"], rows, note)]


def section(result: dict[str, Any]) -> Section:
    lead = f"{result['generated']} against {result['reference']}."
    return Section("Video metrics", lead, [], video(result), [])

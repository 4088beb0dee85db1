"""Tables of `wmplan surprise`."""

from wmplan.evaluation.plausibility.report import brief
from wmplan.evaluation.plausibility.videos.results import GroupScores, SurpriseScores
from wmplan.report.cells import Table, cell, title, two
from wmplan.report.sections import Section

_HEADER = ["", "pairs", "scenes", "pair accuracy", "AUROC", "by mean surprise", "frame difference"]
_NOTE = (
    "Chance is 0.5 and ties count half; 95% intervals are over scenes. The last two columns are pair "
    "accuracy / AUROC, and the frame difference is a control that knows no physics."
)


def _row(name: str, scores: GroupScores) -> list[str]:
    rates = (cell(scores["intervals"][key], two) for key in ("pairwise_acc", "abs_auroc"))
    others = brief(scores["by_mean_surprise"]), brief(scores["frame_difference"])
    return [title(name), str(scores["pairs"]), str(scores["scenes"]), *rates, *others]


def tables(result: SurpriseScores) -> list[Table]:
    parts = [
        Table(f"By {column}", _HEADER, [_row(*item) for item in groups.items()])
        for column, groups in result["groups"].items()
    ]
    return [Table("Violation of expectation", _HEADER, [_row("all", result["all"])], _NOTE), *parts]


def section(result: SurpriseScores) -> Section:
    lead = f"{result['clips']}, scored by {result['scorer']}."
    return Section("Surprise", lead, result["warnings"], tables(result), [])

"""Tables and figures of violation of expectation."""

from collections.abc import Callable

from matplotlib.figure import Figure

from wmplan.evaluation.plausibility.scores import ByKind, KindScores, MeanSurprise
from wmplan.metrics.physics import VoeScores
from wmplan.report.canvas import BLUE, GREY, RED, panels
from wmplan.report.cells import Table, applicable, cell, not_applicable_note, title, two

_COMPARED: dict[str, Callable[[KindScores], VoeScores | None]] = {
    "model": lambda scores: scores,
    "model, subtle cases": lambda scores: scores["subtle"],
    "model, gross cases": lambda scores: scores["gross"],
    "model, by mean surprise": lambda scores: scores["by_mean_surprise"],
    "untrained model": lambda scores: scores["controls"].get("untrained"),
    "persistence": lambda scores: scores["controls"]["persistence"],
    "constant velocity": lambda scores: scores["controls"]["constant_velocity"],
    "one-line rule on the state": lambda scores: scores["controls"].get("state_rule"),
    "one-line rule on the pixels": lambda scores: scores["controls"].get("pixel_rule"),
    "dead reckoning under cover": lambda scores: scores["controls"].get("dead_reckoning"),
}


def brief(scores: VoeScores | None) -> str:
    return f"{scores['pairwise_acc']:.2f} / {scores['abs_auroc']:.2f}" if scores else "none"


def tables(kinds: ByKind | None) -> list[Table]:
    if kinds is None:
        return [Table("Plausibility", [], [], "Not measured. `wmplan evaluate` measures it.")]
    scored: dict[str, KindScores] = applicable(kinds)

    def both(surprise: MeanSurprise) -> str:
        return f"{cell(surprise['possible'])} / {cell(surprise['impossible'])}"

    main = [
        [
            title(kind),
            str(scores["pairs"]),
            *(cell(scores["intervals"][name], two) for name in ("pairwise_acc", "abs_auroc", "gap")),
            cell(scores["intervals"]["mean_margin"]),
            both(scores["max_surprise"]),
            both(scores["mean_surprise"]),
        ]
        for kind, scores in scored.items()
    ]
    header = ["", "pairs", "pair accuracy", "AUROC", "gap", "mean margin", "max surprise", "mean surprise"]
    note = (
        "A clip is scored by its maximum surprise. Chance is 0.5 and ties count half; 95% intervals are over "
        "scenes. Surprises are of possible / impossible clips."
    )
    rows = {name: [part(scores) for scores in scored.values()] for name, part in _COMPARED.items()}
    controls = Table(
        "Plausibility beside the controls",
        ["", *map(title, scored)],
        [[name, *map(brief, row)] for name, row in rows.items() if any(row)],
        "Pair accuracy / AUROC. The controls learned nothing, and show what the test gives away.",
    )
    return [
        Table("Plausibility", header, main, note + not_applicable_note(kinds)),
        *[controls] * bool(scored),
    ]


def surprise_over_time(kinds: ByKind | None) -> Figure | None:
    scored: dict[str, KindScores] = applicable(kinds)
    if not scored:
        return None
    figure, axes = panels(len(scored), 3 if len(scored) % 4 else 4, 2.6)
    for ax, (kind, scores) in zip(axes, scored.items(), strict=True):
        curves = scores["over_time"]
        ax.axvline(-0.5, color=GREY, linewidth=0.8)
        for name, (low, median, high), colour, line in (
            ("possible", curves["possible"], BLUE, "-"),
            ("impossible", curves["impossible"], RED, "--"),
        ):
            ax.plot(curves["step"], median, line, color=colour, label=name)
            ax.fill_between(curves["step"], low, high, color=colour, alpha=0.15, linewidth=0)
        ax.set(title=title(kind), xlabel="agent steps from the event", ylim=(0, None))
        ax.locator_params("x", integer=True)
    axes[0].set_ylabel("surprise")
    axes[0].legend()
    return figure

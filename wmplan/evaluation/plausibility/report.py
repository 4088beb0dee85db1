"""Tables and figures of violation of expectation."""

from typing import Any

from matplotlib.figure import Figure

from wmplan.report.canvas import BLUE, GREY, RED, panels
from wmplan.report.cells import (
    Table,
    applicable,
    cell,
    not_applicable_note,
    title,
    two,
)


def tables(kinds: dict[str, Any] | None) -> list[Table]:
    if kinds is None:
        return [Table("Plausibility", [], [], "Not measured. `wmplan evaluate` measures it.")]
    scored = applicable(kinds)

    def brief(scores: dict[str, Any] | None) -> str:
        return f"{scores['pairwise_acc']:.2f} / {scores['abs_auroc']:.2f}" if scores else "none"

    def twins(values: dict[str, float]) -> str:
        return f"{cell(values['possible'])} / {cell(values['impossible'])}"

    main = [
        [
            title(kind),
            str(v["pairs"]),
            *(cell(v["intervals"][name], two) for name in ("pairwise_acc", "abs_auroc", "gap")),
            cell(v["intervals"]["mean_margin"]),
            twins(v["max_surprise"]),
            twins(v["mean_surprise"]),
        ]
        for kind, v in scored.items()
    ]
    header = ["", "pairs", "pair accuracy", "AUROC", "gap", "mean margin", "max surprise", "mean surprise"]
    note = (
        "A clip is scored by its maximum surprise. Chance is 0.5 and ties count half; 95% intervals are over "
        "scenes. Surprises are of possible / impossible clips."
    )
    rows = {
        "model": lambda v: v,
        "model, subtle cases": lambda v: v["subtle"],
        "model, gross cases": lambda v: v["gross"],
        "model, by mean surprise": lambda v: v["by_mean_surprise"],
        "untrained model": lambda v: v["controls"]["untrained"],
        "persistence": lambda v: v["controls"]["persistence"],
        "constant velocity": lambda v: v["controls"]["constant_velocity"],
    }
    controls = Table(
        "Plausibility beside the controls",
        ["", *map(title, scored)],
        [[name, *(brief(part(v)) for v in scored.values())] for name, part in rows.items()],
        "Pair accuracy / AUROC. The last three rows know no physics, and show what the test gives away.",
    )
    return [
        Table("Plausibility", header, main, note + not_applicable_note(kinds)),
        *[controls] * bool(scored),
    ]


def surprise_over_time(kinds: dict[str, Any] | None) -> Figure | None:
    if not (scored := applicable(kinds)):
        return None
    figure, axes = panels(len(scored), 4 if len(scored) == 4 else 3, 2.6)
    for ax, (kind, figures) in zip(axes, scored.items(), strict=True):
        curves = figures["over_time"]
        ax.axvline(-0.5, color=GREY, linewidth=0.8)
        for name, colour, line in ("possible", BLUE, "-"), ("impossible", RED, "--"):
            low, median, high = curves[name]
            ax.plot(curves["step"], median, line, color=colour, label=name)
            ax.fill_between(curves["step"], low, high, color=colour, alpha=0.15, linewidth=0)
        ax.set(title=kind.replace("_", " "), xlabel="agent steps from the event", ylim=(0, None))
        ax.locator_params("x", integer=True)
    axes[0].set_ylabel("surprise")
    axes[0].legend()
    return figure

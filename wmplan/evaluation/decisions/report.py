"""The table and the figure of decisions."""

from collections.abc import Callable

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wmplan.evaluation.decisions.results import ChoiceFigures, DecisionScores, Name
from wmplan.report.canvas import BLUE, GREY, ORANGE, RED, bounds, panels
from wmplan.report.cells import NOT_MEASURED, Table, cell, number, percent, title, two

_WRITERS: dict[Name, Callable[[float], str]] = {
    "rank_correlation": two,
    "regret": number,
    "relative_regret": percent,
    "late_regret": percent,
    "missed_collisions": percent,
    "invented_collisions": percent,
}
_PANELS: dict[str, dict[Name, str]] = {
    "rank correlation": {"rank_correlation": BLUE},
    "regret / a random choice's": {"relative_regret": BLUE, "late_regret": ORANGE},
    "share of candidates": {"missed_collisions": RED, "invented_collisions": ORANGE},
}
_SHOWN_HORIZONS = 1, 2, 3, 5, 10, 20, 50, 100, 200


def table(result: DecisionScores | None) -> Table:
    if not result:
        return Table(
            "Decisions", [], [], "Not measured: it needs an env with a goal, and a reward to plan with."
        )
    names = [name for name in _WRITERS if result[name]]
    shown: dict[str, ChoiceFigures | None] = {
        f"{own['horizon']} step{'s' * (own['horizon'] > 1)}": own
        for own in result["by_horizon"][:-1]
        if own["horizon"] in _SHOWN_HORIZONS
    }
    shown["whole plans"] = result
    shown["in failed episodes"] = result["in_failures"]
    shown["the env's true mean"] = result["true_mean"]
    rows = [
        [label, *(cell(own[name], _WRITERS[name]) for name in names)] for label, own in shown.items() if own
    ]
    note = (
        f"{result['plans']} plans from {result['states']} states of {result['episodes']} episodes, up to "
        f"agent step {result['latest_row']}; 95% intervals over episodes. The rank correlation is "
        f"{cell(result['early'], two)} early in the search, and {cell(result['late'], two)} late."
    )
    if result["true_mean"]:
        note += " The env is noisy, so no model can be expected to do much better than its true mean."
    if result["cut_short"]:
        note += " It stopped at its share of the run's time: `wmplan evaluate RUN --axes decisions` does not."
    return Table("Decisions", ["", *map(title, names)], rows, note)


def headline(result: DecisionScores | None) -> list[str]:
    if not (result and result["rank_correlation"]):
        return [NOT_MEASURED]
    return [
        f"rank correlation: {two(result['rank_correlation']['mean'])}",
        f"good up to horizon: {result['good_horizon']}",
    ]


def against_horizon(result: DecisionScores | None) -> Figure | None:
    if not (result and result["rank_correlation"]):
        return None
    drawn = {label: lines for label, lines in _PANELS.items() if any(result[name] for name in lines)}
    figure, axes = panels(len(drawn))
    for ax, (label, lines) in zip(axes, drawn.items(), strict=True):
        for name, colour in lines.items():
            model = {own["horizon"]: found for own in result["by_horizon"] if (found := own[name])}
            mean, low, high = bounds(list(model.values()))
            ax.plot(list(model), mean, ".-", color=colour, label=title(name) if len(lines) > 1 else "model")
            ax.fill_between(list(model), low, high, color=colour, alpha=0.15, linewidth=0)
            truth = {
                own["horizon"]: found["mean"]
                for own in result["by_horizon"]
                if own["true_mean"] and (found := own["true_mean"][name])
            }
            if truth:
                ax.plot(list(truth), list(truth.values()), ":", color=GREY, label="the env's true mean")
        ax.set(xlabel="horizon (agent steps)", ylabel=label)
        ax.set_ylim(min(ax.get_ylim()[0], -0.03), max(ax.get_ylim()[1], 1.03))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(ax.lines) > 1:
            ax.legend()
    return figure

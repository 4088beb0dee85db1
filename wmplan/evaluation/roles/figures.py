"""The figure of the axis `roles`."""

from typing import Any

from matplotlib.figure import Figure

from wmplan.report.canvas import BLUE, GREY, PALETTE, bounds, panels, with_bars


def roles(result: dict[str, Any] | None) -> Figure | None:
    if not result or "not_applicable" in result:
        return None
    figure, (left, right) = panels(2, height=3.6)
    engine, evaluator = result["data_engine"], result["policy_evaluator"]
    sizes = [point["trajectories"] for point in engine["points"]]
    for place, (source, colour) in enumerate(zip(("imagined", "real", "both"), PALETTE, strict=False)):
        scores = [point[source][engine["figure"]] for point in engine["points"]]
        with_bars(left, [size * 1.03 ** (place - 1) for size in sizes], scores, color=colour, label=source)
    left.set(title="data engine", xlabel="trajectories", ylabel=f"real {engine['figure']}", xscale="log")
    left.set_xticks(sizes, list(map(str, sizes)))
    left.minorticks_off()
    left.legend()
    name = evaluator["figure"]
    real, dreamt = (
        [policy[environment][name] for policy in evaluator["policies"]]
        for environment in ("real", "imagined")
    )
    mean, low, high = bounds(real)
    with_bars(right, mean, dreamt, xerr=abs(mean - [low, high]), color=BLUE, linestyle="none")
    right.axline((mean[0], mean[0]), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    right.set(title="policy evaluator", xlabel=f"real {name}", ylabel=f"imagined {name}")
    return figure

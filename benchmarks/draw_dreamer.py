"""Draws the measured curves of `dreamerv3` over each published seed.

Usage: python benchmarks/draw_dreamer.py dmc_proprio-dreamerv3.json.gz     from danijar/dreamerv3's scores
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from draw_curves import ROOT, save

from wmplan.report.aggregate.curves import Point
from wmplan.report.aggregate.references import read_reference
from wmplan.report.canvas import BLUE, GREY, STYLE, panels

BEYOND = 12_000  # env steps of the published curves that are shown after ours end


def xy(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.env_steps / 1000 for point in points], [point.scores["return"] for point in points]


def draw(scores: Path) -> None:
    groups = read_reference(ROOT / "experiments/curves/dreamerv3.csv")
    published = {group.task: group for group in read_reference(scores)}
    with matplotlib.rc_context(STYLE):
        figure, axes = panels(len(groups), len(groups), height=3)
        for ax, group in zip(axes, groups, strict=True):
            (own,) = group.seeds
            end = own.training[-1].env_steps + BEYOND
            for i, seed in enumerate(published[group.task].seeds):
                shown = [point for point in seed.curve if point.env_steps <= end]
                ax.plot(*xy(shown), color=GREY, linewidth=0.8, label=None if i else "published seeds, 12M")
            ax.plot(*xy(own.training), "o-", color=BLUE, linewidth=2, label="ours, 1M: training episodes")
            ax.plot(*xy(own.curve), ".:", color=BLUE, linewidth=1, label="ours, 1M: validation episodes")
            ax.set(title=str(group.task), xlabel="env steps (thousands)", ylabel="return")
            ax.set(xlim=(0, None), ylim=(0, None))
        axes[0].legend()
        save(figure, ROOT / "docs/dreamerv3.png")


if __name__ == "__main__":
    draw(Path(sys.argv[1]))

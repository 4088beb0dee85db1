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
from wmplan.report.canvas import BLUE, GREY, ORANGE, STYLE, panels

OURS = {"ours, 1M": BLUE, "ours, 1M at 4 times the learning rate": ORANGE}  # in the order of the file


def xy(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.env_steps / 1000 for point in points], [point.scores["return"] for point in points]


def draw(scores: Path) -> None:
    groups = read_reference(ROOT / "experiments/curves/dreamerv3.csv")
    published = {group.task: group for group in read_reference(scores)}
    with matplotlib.rc_context(STYLE):
        tasks = list(dict.fromkeys(group.task for group in groups))
        figure, axes = panels(len(tasks), len(tasks), height=3)
        for ax, task in zip(axes, tasks, strict=True):
            runs = [group.seeds[0] for group in groups if group.task == task]
            end = max(run.curve[-1].env_steps for run in runs)
            for i, seed in enumerate(published[task].seeds):
                shown = [point for point in seed.curve if point.env_steps <= end]
                ax.plot(*xy(shown), color=GREY, linewidth=0.8, label=None if i else "published seeds, 12M")
            for own, (label, colour) in zip(runs, OURS.items(), strict=True):
                ax.plot(*xy(own.training), "o-", color=colour, linewidth=2, label=label)
                ax.plot(*xy(own.curve), ".:", color=colour, linewidth=1)
            ax.set(title=str(task), xlabel="env steps (thousands)", ylabel="return")
            ax.set(xlim=(0, None), ylim=(0, None))
        axes[0].legend()
        save(figure, ROOT / "docs/dreamerv3.png")


if __name__ == "__main__":
    draw(Path(sys.argv[1]))

"""The table and the picture of goal reaching."""

import base64
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

from wmplan.core.episode import GOAL_KINDS
from wmplan.evaluation.goals.results import GoalPath, GoalScores
from wmplan.report.canvas import BLUE, GREEN, ORANGE, Drawing, panels
from wmplan.report.cells import Table, cell, number, percent
from wmplan.report.controls import TITLES

STRAIGHT = "straight"
TIME = "decisions"
_TITLES = {STRAIGHT: "heading straight", **TITLES}


def table(scores: GoalScores) -> Table:
    near, far = scores["near"], scores["far"]
    rows = [["agent", *(cell(own["success"], percent) for own in (near, far))]]
    rows += [
        [label, *(cell(own["controls"][name], percent) for own in (near, far))]
        for name, label in _TITLES.items()
        if name in near["controls"]
    ]
    note = (
        f"Success with 95% intervals. {near['pairs']} near goals lie {scores['along']} steps along the "
        f"start's own episode, with a budget of {near['budget']}. {far['pairs']} far goals come from another "
        f"episode, with a budget of {far['budget']}. None is reached at its start. Heading straight reads "
        f"the true state. {scores['note']}"
    )
    return Table("Goals", ["", *(f"{kind} goals" for kind in GOAL_KINDS)], rows, note.strip())


def drawing(scores: GoalScores) -> Drawing:
    caption = "The first test episodes. The model imagines open loop, under the real actions."
    if (error := scores["readout_error"]) is not None:
        caption += f" A linear fit reads the state from its forecasts, and itself errs by {number(error)}."
    return Drawing("Paths to the goal", caption, _figure(scores) if scores["paths"] else None)


def _figure(scores: GoalScores) -> Figure:
    paths = scores["paths"]
    has_images = bool(paths[0]["images"])
    figure, axes = panels(len(paths) * (1 + has_images), len(paths), height=2.6)
    for ax, path in zip(axes, paths, strict=False):
        _draw_path(ax, path, scores)
    for ax, path in zip(axes[len(paths) :], paths, strict=False):
        files = (io.BytesIO(base64.b64decode(png)) for png in path["images"])
        images = (np.asarray(Image.open(file, formats=["PNG"])) for file in files)
        ax.imshow(
            np.hstack([np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=160) for image in images])
        )
        ax.set_title("start, and goal")
        ax.set_axis_off()
    handles, labels = axes[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    figure.legend(named.values(), named, loc="outside upper center", ncols=4)
    return figure


def _draw_path(ax: Axes, path: GoalPath, scores: GoalScores) -> None:
    real = np.array(path["real"])
    ax.plot(*real.T, ".-", color=BLUE, markersize=3, label="real")
    for imagined in path["imagined"]:
        ax.plot(*np.array(imagined).T, "--", color=ORANGE, label="imagined")
    ax.plot(*real[0], "o", color=BLUE, label="start")
    ax.plot(*path["goal"], "*", color=GREEN, markersize=11, label="goal")
    if scores["axes"][0] != TIME:
        ax.add_patch(Circle((path["goal"][0], path["goal"][1]), scores["tolerance"], color=GREEN, alpha=0.15))
        ax.set_aspect("equal", "datalim")
    if path["images"]:
        ax.invert_yaxis()  # as an image's rows run
    ax.set(xlabel=scores["axes"][0], ylabel=scores["axes"][1])
    ax.set_title(f"{path['kind']} goal: {'reached' if path['reached'] else 'missed'}")

"""Draws the README's figure from the measured curves.

Usage: python benchmarks/draw_curves.py [CURVES.csv [FIGURE.png]]
"""

import io
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from wmplan.core.errors import InputError
from wmplan.report.aggregate.figures import learning_curves
from wmplan.report.aggregate.published import published_means
from wmplan.report.aggregate.references import read_reference
from wmplan.report.canvas import STYLE, as_png

ROOT = Path(__file__).parents[1]


def draw(curves: Path = ROOT / "experiments/curves/dmc.csv", out: Path = ROOT / "docs/curves.png") -> None:
    groups = read_reference(curves)
    tasks = {group.task for group in groups}
    references = [means for means in published_means() if means.task in tasks]
    with matplotlib.rc_context(STYLE):
        figure = learning_curves(groups, references, "env_steps", "return", columns=len(tasks))
        if figure is None:
            raise InputError(f"{curves} holds no validation rows.")
        save(figure, out)


def save(figure: Figure, out: Path) -> None:
    image = Image.open(io.BytesIO(as_png(figure, dpi=150)))
    # A palette makes the file a third of the size.
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(out, optimize=True)
    print(f"{out}: {out.stat().st_size:,} bytes")


if __name__ == "__main__":
    try:
        draw(*map(Path, sys.argv[1:3]))
    except InputError as error:
        sys.exit(f"Error: {error}")

"""What all figures share: style, layout and error bars."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#6b7280"
PALETTE = (
    *(BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", GREY, "#000000"),  # safe for colour-blind readers
    *("#882255", "#999933", "#332288", "#44aa99"),  # so that every built-in planner has its own
)
RATE_COLOURS = {"success": BLUE, "collision": RED, "safe_success": GREEN}
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # names from users stay text
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def panels(count: int, columns: int = 3, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(10.5 if columns > 1 else 5.5, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def bounds(intervals: Sequence[dict[str, Any]], scale: float = 1) -> np.ndarray:
    """Rows of means, lows and highs. A missing bound becomes NaN, which is not drawn."""
    return scale * np.array(
        [[interval[key] for interval in intervals] for key in ("mean", "low", "high")], float
    )


def with_bars(
    axes: Axes, x: Any, intervals: Sequence[dict[str, Any]], scale: float = 1, **style: Any
) -> None:
    mean, low, high = bounds(intervals, scale)
    style = {"marker": "o", "markersize": 4, "elinewidth": 0.8, **style}
    axes.errorbar(x, mean, np.abs([mean - low, high - mean]), **style)


def log_axis(axes: Axes, which: str) -> None:
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    few_decades = high / low < 30
    axis.set_minor_formatter(lambda x, _: f"{x:g}" if few_decades and f"{x:e}"[0] in "235" else "")


def as_png(figure: Figure, dpi: int = 120) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    figure.set_layout_engine("none")  # laying it out is most of the work, and an export need not redo it
    return buffer.getvalue()


def as_pdf(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})  # the same runs, the same bytes
    return buffer.getvalue()

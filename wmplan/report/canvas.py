"""What all figures share: style, layout, error bars, fonts and file formats."""

import base64
import io
import threading
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from numpy.typing import ArrayLike

from wmplan.metrics.intervals import Interval

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#6b7280"
PALETTE = (
    *(BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", GREY, "#000000"),  # safe for colour-blind readers
    *("#882255", "#999933", "#332288", "#44aa99"),  # enough for every built-in planner
)
RATE_COLOURS = {"success": BLUE, "collision": RED, "safe_success": GREEN}
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # a user's names must not be parsed as maths
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_ROOM_FOR_INTERVALS = 0.25  # on each side of the means, as a share of their range
DRAWING = threading.RLock()  # Matplotlib's settings are global, and seeds that train together are threads


class Drawing(NamedTuple):
    title: str
    caption: str
    figure: Figure | None  # None is left out of the report
    folded: bool = False  # the page shows only its title until it is opened


class Picture(NamedTuple):
    title: str
    caption: str
    data: str  # base64
    kind: str = "png"
    folded: bool = False


def panels(count: int, columns: int = 3, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(10.5 if columns > 1 else 5.5, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def bounds(intervals: Sequence[Interval], scale: float = 1) -> np.ndarray:
    """Rows of means, lows and highs. A missing bound becomes NaN, which is not drawn."""
    return scale * np.array([[x["mean"], x["low"], x["high"]] for x in intervals], float).reshape(-1, 3).T


def with_bars(
    axes: Axes, x: ArrayLike, intervals: Sequence[Interval], scale: float = 1, **style: Any
) -> None:
    mean, low, high = bounds(intervals, scale)
    style = {"marker": "o", "markersize": 4, "elinewidth": 0.8, **style}
    axes.errorbar(x, mean, np.abs([mean - low, high - mean]), **style)


def scale_to_means(axes: Axes) -> None:
    """Call it after drawing. It cuts off the bands and error bars that would flatten the lines.

    A t interval over two episodes or seeds is about 13 times as wide as their difference.
    """
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]  # not those across it
    means = np.concatenate([np.empty(0), *(np.asarray(line.get_ydata(), float) for line in lines)])
    means = means[np.isfinite(means)]
    if not means.size or not np.ptp(means):
        return
    room = _ROOM_FOR_INTERVALS * np.ptp(means)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, means.min() - room), min(high, means.max() + room))


def log_axis(axes: Axes, which: str) -> None:
    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    few_decades = high / low < 30
    axis.set_minor_formatter(lambda x, _: f"{x:g}" if few_decades and f"{x:e}"[0] in "235" else "")


class Image(NamedTuple):
    kind: str  # the media type after "image/"
    content: bytes


class _Fonts(NamedTuple):
    missing: str  # the characters that no installed font has
    has_cff: bool = False  # whether a fallback font has PostScript outlines, as Noto Sans CJK does


@cache
def _installed_font(characters: frozenset[str]) -> str | None:
    """The file of the font that has most of the characters, with regular TrueType faces first."""
    ranks = {}
    # Matplotlib's own list of fonts is cached on disk, and lacks any that were installed since.
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        count = sum(bool(font.get_char_index(ord(character))) for character in characters)
        is_placeholder = "lastresort" in font.family_name.lower().replace(" ", "")  # it draws only boxes
        if count and font.scalable and not is_placeholder:
            is_regular = font.style_name in ("Regular", "Book")
            ranks[path] = count, is_regular, not _is_cff(font), "Sans" in font.family_name
    return max(ranks, key=ranks.__getitem__, default=None)


def _is_cff(font: FT2Font) -> bool:
    table = font.get_sfnt_table("maxp")
    return not table or table["version"][0] == 0


def _add_fallback_fonts(figure: Figure) -> _Fonts:
    """Gives the figure's texts installed fonts for the characters that the default font lacks."""
    for axes in figure.axes:
        axes.get_xticklabels(), axes.get_yticklabels()  # names on an axis become texts only when asked for
    texts = figure.findobj(Text)
    missing = {character for text in texts for character in text.get_text() if not character.isascii()}
    font, families, has_cff = FT2Font(font_manager.findfont(font_manager.FontProperties())), [], False
    while missing := {character for character in missing if not font.get_char_index(ord(character))}:
        if not (path := _installed_font(frozenset(missing))):
            break
        font = FT2Font(path)
        if not any(entry.fname == path for entry in font_manager.fontManager.ttflist):
            font_manager.fontManager.addfont(path)
        families.append(font.family_name)
        has_cff |= _is_cff(font)
    for text in texts if families else ():
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return _Fonts("".join(sorted(missing)), has_cff)


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    fonts, buffer = _add_fallback_fonts(figure), io.BytesIO()
    if fonts.missing and kind != "svg":
        warnings.warn(
            f"No installed font has the characters {fonts.missing[:20]}, so a {kind.upper()} figure shows "
            "boxes for them. Install a font that has them, such as Noto Sans CJK (fonts-noto-cjk on Debian "
            "and Ubuntu), and run `wmplan report` again.",
            stacklevel=3,
        )
    settings: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "wmplan"}
    if fonts.has_cff:
        settings["pdf.fonttype"] = 3  # Type 42 can embed TrueType outlines only
    with warnings.catch_warnings(), matplotlib.rc_context(settings):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the warning above replaces these
        figure.savefig(buffer, format=kind, **options)
    return buffer.getvalue()


def as_png(figure: Figure, dpi: int = 120) -> bytes:
    content = _saved(figure, "png", dpi=dpi)
    figure.set_layout_engine("none")  # layout is slow, so later saves reuse this one
    return content


def as_pdf(figure: Figure) -> bytes:
    return _saved(figure, "pdf", metadata={"CreationDate": None})  # so that the bytes are reproducible


def as_web_image(figure: Figure) -> Image:
    """A PNG. If no installed font has some character, an SVG whose text the reader's browser draws."""
    if _add_fallback_fonts(figure).missing:
        return Image("svg+xml", _saved(figure, "svg", metadata={"Date": None}))
    return Image("png", as_png(figure))


def as_pictures(drawings: Iterable[Drawing]) -> list[Picture]:
    images = [(drawing, as_web_image(drawing.figure)) for drawing in drawings if drawing.figure]
    return [
        Picture(own.title, own.caption, base64.b64encode(image.content).decode(), image.kind, own.folded)
        for own, image in images
    ]

import warnings

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from wmplan.report import canvas

NAME = "温度センサ"


@pytest.fixture
def installed(monkeypatch):
    """The files of the fonts that the machine appears to have."""
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    canvas._installed_font.cache_clear()
    with matplotlib.rc_context(canvas.STYLE), warnings.catch_warnings(action="error"):
        yield paths
    canvas._installed_font.cache_clear()


def figure(name=NAME):
    drawn, (axes,) = canvas.panels(1)
    axes.bar([name], [1])
    return drawn


def write_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0)), pen.lineTo((500, 800)), pen.lineTo((900, 0)), pen.closePath()
    glyph = pen.glyph()
    names = [".notdef", "triangle"]
    font = FontBuilder(1000)
    font.setupGlyphOrder(names)
    font.setupCharacterMap(dict.fromkeys(map(ord, NAME), "triangle"))
    font.setupGlyf(dict.fromkeys(names, glyph))
    font.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"})
    font.setupOS2(), font.setupPost(), font.save(path)
    return str(path)


def test_an_installed_font_draws_what_the_default_font_lacks(installed, tmp_path):
    installed.append(write_font(tmp_path / "triangles.ttf"))
    assert canvas.as_web_image(figure()).kind == "png"
    assert b"Triangles" in canvas.as_pdf(figure())


def test_without_a_font_the_page_keeps_text_and_files_warn(installed):
    image = canvas.as_web_image(figure())
    assert image.kind == "svg+xml"
    assert f">{NAME}</text>" in image.content.decode()
    for save in canvas.as_png, canvas.as_pdf:
        with pytest.warns(UserWarning, match="No installed font.*Noto Sans CJK") as caught:
            save(figure())
        assert len(caught) == 1
    assert canvas.as_web_image(figure("Durchfluß °C")).kind == "png"

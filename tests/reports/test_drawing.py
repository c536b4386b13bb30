import base64
import io
import subprocess
import sys
import xml.dom.minidom

import matplotlib
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

from jaxtd.annotations.metrics import Interval
from jaxtd.reports import charts, drawing, fonts
from jaxtd.runs.pictured import UNKNOWN, Figure
from jaxtd.runtime import terminal

GROOMING = "理毛"


@pytest.fixture
def installed(monkeypatch):
    """The files that the system is taken to have as its fonts."""
    files = []
    monkeypatch.setattr(fonts, "_installed", lambda: files)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    for cached in (fonts._of_the_system, fonts.for_pillow):
        cached.cache_clear()
    yield files
    for cached in (fonts._of_the_system, fonts.for_pillow):
        cached.cache_clear()


def font_of_full_squares(path, letters):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 800), (1000, 800), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(letter): "square" for letter in letters})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


def write_grooming(figure):
    figure.set_size_inches(3, 2)
    figure.text(0.1, 0.3, GROOMING, fontsize=72)


def test_chinese_is_written_with_a_font_of_the_system(installed, tmp_path, capsys):
    (tmp_path / "damaged.ttf").write_text("no font")
    installed += [str(tmp_path / "damaged.ttf"), font_of_full_squares(tmp_path / "squares.ttf", GROOMING)]
    grey = np.asarray(Image.open(io.BytesIO(drawing.picture(write_grooming, ".png", 100))).convert("L"))
    assert (grey < 128).sum() == pytest.approx(2 * 100 * 80, rel=0.05)
    assert b"Squares" in drawing.picture(write_grooming, ".pdf")
    assert fonts.for_pillow(20, GROOMING).getname()[0] == "Squares"
    assert fonts.for_pillow(20, "läuft").getname()[0] == "DejaVu Sans"
    assert not capsys.readouterr().err


def test_letters_that_no_font_has_are_named_once(installed, capsys):
    for suffix in (".png", ".pdf"):
        drawing.picture(write_grooming, suffix, 50)
    assert capsys.readouterr().err.count("No font on this computer has") == 1


def test_names_stay_text_whatever_the_users_own_style(whole_report):
    names = ["$5 or $\\bad{", "<b>&amp;", "_first", "bell\x07"]
    with matplotlib.rc_context({"text.usetex": True}):
        chart = charts.chart("$a$", "step", {name: [(1, 2), (2, 3)] for name in names})
        assert matplotlib.rcParams["text.usetex"]
    assert {"$a$", *names[:3], "bell?"} <= texts_in(chart)


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, jaxtd.reports.ethograms, jaxtd.reports.charts; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_timeline_and_intervals_name_all_that_they_show(whole_report):
    spans = {"true": [(1, 2, 0), (3, 4, 1)], "predicted": []}
    timeline = charts.timelines([Figure("timeline", "a.mp4", "seconds", spans, ["groom", UNKNOWN], 5)])
    assert {"groom", "not observed", "a.mp4, true", "predicted", "Time (s)"} <= texts_in(timeline)
    intervals = charts.intervals("R²", {"good": (0.5, Interval(-1e9, 0.9)), "unscored": (None, None)})
    assert {"good", "unscored", "R²", "0.50"} <= texts_in(intervals)


def texts_in(chart):
    texts = xml.dom.minidom.parseString(base64.b64decode(chart.svg)).getElementsByTagName("text")
    return {text.firstChild.data for text in texts}


def test_a_font_without_a_bold_is_used_quietly(installed, tmp_path, caplog):
    installed.append(font_of_full_squares(tmp_path / "squares.ttf", GROOMING))
    drawing.picture(lambda figure: figure.text(0.1, 0.3, GROOMING, fontweight="bold"), ".png", 20)
    assert not caplog.records


def test_tables_in_the_terminal_line_up_with_chinese():
    table = [["label", "kappa"], [GROOMING, "0.5"]]
    assert terminal.aligned(table, are_figures=True) == ["label  kappa", f"{GROOMING}     0.5"]

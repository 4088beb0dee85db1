"""Logs that are damaged, packed or ambiguous give the right values, a warning or a refusal."""

import bz2
import datetime
import gzip
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest

from wmplan.core.errors import InputError
from wmplan.data.logs import files, layout, workbook
from wmplan.data.logs.log import read_log
from wmplan.data.logs.options import LogOptions

HEADER = "time_s,flow,heat\n"
ROWS = ["0,1.5,1020\n", "1,-0.25,1021\n", "2,3,1022\n", "4,4.125,1023\n"]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
VALUES = [[1.5, -0.25, 3, 4.125], [1020, 1021, 1022, 1023]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(tmp_path / name, LogOptions(**options))

    return read


def assert_clean(log, *warned):
    assert log.table(["flow", "heat"]).T.tolist() == VALUES
    assert log.seconds.tolist() == [0, 1, 2, 4]
    assert len(log.warnings) == len(warned)
    assert all(part in warning for part, warning in zip(warned, log.warnings, strict=True))


def with_notes(*notes, separator=","):
    rows = [f"{row.strip()},{note}\n" for row, note in zip(ROWS, notes, strict=True)]
    return ("time_s,flow,heat,note\n" + "".join(rows)).replace(",", separator)


@pytest.mark.parametrize(
    "units",
    [
        ["s,l/min,°C"],
        ["[s],[widgets],[K]"],
        ["(s),(m^3/h),(-)"],
        [",m³/h,degC"],
        ["s,1/min,1"],
        ["-,%,-"],
        ["#s,kg/s,W"],
        ["s,bar"],
        ["s,l/min,°C", "Smp,Avg,Avg"],
        ["[s],[l/s],[K]", "elapsed,inlet flow,bearing"],
    ],
)
@pytest.mark.parametrize("title", ["", "Pump 3\n\n"])
def test_rows_of_units_are_skipped_and_named(read, units, title):
    log = read(title + HEADER + "\n".join(units) + "\n" + BODY)
    first = 2 + title.count("\n")
    assert_clean(log, *(f"row {first + i} " for i in range(len(units))))
    assert log.rows[0] == first + len(units)


def test_the_row_of_units_gives_the_unit_of_time(read):
    assert read("time,x\n[ms],V\n0,1\n500,2\n").seconds.tolist() == [0, 0.5]


def test_other_text_below_the_header_needs_header_line(read):
    text = HEADER + "elapsed,inlet,bearing\n" + BODY
    with pytest.raises(InputError, match=r"both row 1 and row 2.*--header-line"):
        read(text)
    assert_clean(read(text, header_line=1), "row 2 ")


def test_a_first_row_of_data_is_never_taken_for_units(read):
    assert read("run,x,y\nA,1,1\nA,2,3\n", episode="run").columns["x"].tolist() == [1, 2]
    assert len(read("x,y\nERR,ERR\n1,2\n3,4\n", missing="ERR", header_line=1)) == 3
    with pytest.raises(InputError, match="row 2: 'V'"):
        read(CLEAN.replace("1.5", "V"))


LONG = HEADER + "".join(f"{t},1.5,2\n" for t in range(700))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1,-0.25,", "1,"), "fewer cells.*line 3 has 2"),
        (LONG.replace("\n600,1.5", "\n600"), "fewer cells.*line 602 has 2"),
        (LONG.replace("\n600,1.5", "\n600,1,5,,"), "more cells.*line 602 has 6"),
        (CLEAN.replace("\n", ",\n").replace("4.125", "4,125"), "more cells.*line 5"),
        (CLEAN.replace("\n", ",\n").replace("-0.25,", ""), "fewer cells.*line 3"),
        ("flow,heat\n" + BODY, "more cells.*line 2"),
        (CLEAN.replace("heat", "heat,load"), "fewer cells.*line 2"),
        (with_notes("a", '"b', "c", "d"), "quote on line 3 is never closed"),
        (with_notes('"a', "b", '"c"', "d"), "quote on line 2 is never closed"),
        (LONG.replace("\n600,", '\n600,"'), "quote on line 602 is never closed"),
        (CLEAN.replace("flow", '"flow'), "quote on line 1 is never closed"),
        (CLEAN.replace("1022", "10\0\0"), "line 4 holds NUL"),
    ],
)
def test_a_broken_row_is_refused_by_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_cut_last_line_is_named(read):
    assert_clean(read(CLEAN + "5,4."), "last line, 6, is cut")
    assert_clean(read(CLEAN + "5\n\n"), "last line, 6, is cut")
    assert "line, 6, has no line break" in read(CLEAN + "5,4,10").warnings[0]
    assert_clean(read(CLEAN.strip()))


def test_extra_empty_cells_and_quoted_line_breaks(read, monkeypatch):
    monkeypatch.setattr(layout, "_CHUNK_CELLS", 12)
    assert_clean(read(CLEAN.replace("1022", "1022,,,")), "line 4")
    assert_clean(read(HEADER + "\n" * 9 + BODY.replace("\n", ",\n")))
    assert_clean(read(with_notes('"a\nb"', '5" pipe', '"c ""d"""', ""), ignore="note"))
    log = read(with_notes('"a', "b", 'c"', "d"), ignore="note")
    assert len(log) == 2
    assert "line 2 runs to line 4" in log.warnings[0]


def noisy(marker):
    cells = [f"{x:.2f}" for x in np.random.default_rng(0).normal(20, 1, 200)]
    cells[7] = cells[30] = marker
    return "time_s,x,y\n" + "".join(f"{t},{x},{t % 3}\n" for t, x in enumerate(cells))


@pytest.mark.parametrize(
    "marker", ["-9999", "-999", "9999", "-32768", "65535", "-999.9", "-99", "-1234", "1e+20"]
)
def test_a_likely_marker_is_named_and_can_be_declared(read, marker):
    (warning,) = read(noisy(marker)).warnings
    assert "'x'" in warning
    assert "2 row(s), first in row 9" in warning
    assert f"--missing={marker}" in warning
    for declared in marker, float(marker), (float(marker), "ERR"), f"ERR,X={marker}":
        log = read(noisy(marker), missing=declared)
        assert np.isnan(log.columns["x"]).nonzero()[0].tolist() == [7, 30]
        assert "2 cell(s)" in log.warnings[0]


@pytest.mark.parametrize("marker", ["1e30", "-3.4028235e+38", "9.9E37", "inf", "Bad Input"])
def test_a_marker_that_is_no_reading_is_refused_until_declared(read, marker):
    with pytest.raises(InputError, match=r"row 9.*--missing"):
        read(noisy(marker))
    assert np.isnan(read(noisy(marker), missing=marker).columns["x"]).sum() == 2


def test_markers_touch_nothing_else(read, tmp_path):
    assert not read("time_s,x\n" + "".join(f"{t},{990 + t}\n" for t in range(20))).warnings
    log = read(noisy("0"), missing="x=0")
    assert np.isnan(log.columns["x"]).sum() == 2
    assert not np.isnan(log.columns["y"]).any()
    with pytest.raises(InputError, match="Unknown column 'z'"):
        read(noisy("0"), missing="z=0")
    commas = noisy("-999.9").replace(",", ";").replace(".", ",")
    assert np.isnan(read(commas, missing="-999.9").columns["x"]).sum() == 2
    with pytest.raises(InputError, match="one value or two"):
        read(commas, missing="-999,9")
    pd.DataFrame({"x": np.float32([1, -999.9])}).to_parquet(tmp_path / "a.parquet")
    assert np.isnan(read_log(tmp_path / "a.parquet", LogOptions(missing=-999.9)).columns["x"][1])


def repeated_hour(late=0):
    minutes = [*range(0, 120, 10), *range(60, 180, 10)]
    return "time,x\n" + "".join(
        f"2024-11-03 {m // 60:02}:{m % 60:02}:{late * (i >= 12):02},{i}\n" for i, m in enumerate(minutes)
    )


@pytest.mark.parametrize("late", [0, 3])
def test_a_repeated_hour_keeps_the_order_of_the_file(read, late):
    with pytest.raises(InputError, match=r"row 14.*--repeated-times"):
        read(repeated_hour(late))
    log = read(repeated_hour(late), repeated_times="keep")
    assert log.columns["x"].tolist() == list(range(24))
    assert "row 14" in log.warnings[0]
    assert log.seconds.tolist() == list(range(0, 24 * 600, 600))
    assert log.starts(600).sum() == 1


def test_a_timer_that_restarts_starts_a_segment_and_a_reversed_log_is_sorted(read):
    log = read("time_s,x\n0,0\n1,1\n2,2\n0,3\n1,4\n2,5\n", repeated_times="keep")
    assert log.columns["x"].tolist() == [0, 1, 2, 3, 4, 5]
    assert log.starts(1).nonzero()[0].tolist() == [0, 3]
    log = read("time_s,x\n2,3\n1,1\n1,2\n0,0\n", repeated_times="keep")
    assert log.columns["x"].tolist() == [0, 1, 2, 3]
    assert "sorted" in log.warnings[0]


@pytest.mark.parametrize("text", ['x,y\n"0,5",998\n"1,5",1.010\n', "x;y\n0,5;998\n1,5;1.010\n"])
def test_a_point_groups_thousands_beside_decimal_commas(read, text):
    assert read(text).table(["x", "y"]).tolist() == [[0.5, 998], [1.5, 1010]]


@pytest.mark.parametrize(
    "text", ["x;y\n1;1.009\n2;1.010\n", "x,y\n1,998\n2,1.010\n", "x;y\n" + "1;998\n" * 600 + "2;1.010\n"]
)
def test_a_point_that_may_group_thousands_is_refused(read, text):
    with pytest.raises(InputError, match=r"column 'y'.*--decimal"):
        read(text)
    assert [read(text, decimal=mark).columns["y"][-1] for mark in ",."] == [1010, 1.01]


def test_decimal_commas_that_begin_late_are_found(read):
    assert read("x;y\n" + "1;998\n" * 600 + "2,5;1.010\n").table(["x", "y"])[-1].tolist() == [2.5, 1010]


def test_times_of_two_parts(read):
    text = "time,x\n00:58,1\n00:59,2\n01:01,3\n"
    with pytest.raises(InputError, match=r"row 2.*--time-format"):
        read(text)
    assert read(text, time_format="%M:%S").seconds.tolist() == [0, 1, 3]
    assert read(text, time_format="%H:%M").seconds.tolist() == [0, 60, 180]
    assert read(text.replace("x\n", "x\nmm:ss,V\n")).seconds.tolist() == [0, 1, 3]
    assert read(text.replace("time", "time (hh:mm)")).seconds.tolist() == [0, 60, 180]
    assert read("time,x\n59:59.5,1\n60:00,2\n1:00:01,3\n").seconds.tolist() == [0, 0.5, 1.5]
    with pytest.raises(InputError, match=r"row 3.*no date"):
        read("time,x\n59:59,1\n00:00,2\n", time_format="%M:%S")


@pytest.mark.parametrize("note", ["a|b", "a;b;c;d;e", '"a;b"', "a\tb", "x|1|2|3|4|5|6|7"])
def test_another_separator_in_a_text_cell(read, note):
    assert_clean(read(with_notes(*[note] * 4), ignore="note"))
    assert_clean(read(with_notes("", note, "", "a|b"), ignore="note"))


def test_the_separator_can_be_named(read):
    tied = "a,b;c\nx,y;z\n"
    with pytest.raises(InputError, match="--separator"):
        read(tied)
    for name, mark in ("space", " "), ("tab", "\t"), ("~", "~"):
        assert_clean(read(CLEAN.replace(",", mark), separator=name))
    assert read("flow\n1,5\n2,5\n", separator=";").columns["flow"].tolist() == [1.5, 2.5]
    with pytest.raises(InputError, match="more cells"):
        read("flow\n1,5\n2,5\n")
    with pytest.raises(InputError, match="--separator is one character"):
        read(CLEAN, separator="ab")


def test_the_sniffer_needs_no_pandas():
    check = "import sys, wmplan.data.separators; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pyarrow.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_log(read, monkeypatch, suffix):
    packed = PACKERS[suffix](CLEAN.encode())
    assert_clean(read(packed, f"log.CSV.{suffix.upper()}"))
    with pytest.raises(InputError, match="cannot be read"):
        read(packed[:-12], f"log.csv.{suffix}")
    with pytest.raises(InputError, match="usual suffix"):
        read(packed)
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 50)
    with pytest.raises(InputError, match="over the limit"):
        read(packed, f"log.csv.{suffix}")


def test_a_zip_holds_one_log(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "log.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert_clean(read_log(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match="holds 2 files"):
        read_log(path)


def test_a_workbook(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    start = datetime.datetime(2024, 3, 19, 23, 59, 58)
    for row in ["Pump 3"], [], ["time", "flow", "heat", "note"], [None, "l/s", "°C"]:
        book.active.append(row)
    for second, flow, heat in zip([0, 1, 2, 4], *VALUES, strict=True):
        book.active.append(
            [start + datetime.timedelta(seconds=second), flow, heat, 'a, "b"' * second or None]
        )
    book.create_sheet("Notes")
    book.save(path := tmp_path / "log.xlsx")
    for decimal in "", ",":
        log = read_log(path, LogOptions(ignore="note", decimal=decimal))
        assert_clean(log, "first of its 2 sheets", "row 4 ")
    assert log.rows.tolist() == [5, 6, 7, 8]
    monkeypatch.setattr(workbook, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="limit"):
        read_log(path)
    for name, message in ("a.xlsx", "cannot be read"), ("a.xls", r"save it as CSV or \.xlsx"):
        with pytest.raises(InputError, match=message):
            read(CLEAN, name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_utf_16_names_the_encoding(read, encoding, mark):
    content = (mark + CLEAN).encode(encoding)
    with pytest.raises(InputError, match=r"--encoding.*utf-16-le"):
        read(content)
    assert_clean(read(content, encoding=encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(content, encoding="utf-16-be" if encoding == "utf-16-le" else "utf-16-le")


def test_a_spreadsheet_day_count_named_time_needs_its_unit(read):
    text = "time,x\n45370.5,1\n45370.500011574,2\n45370.500023148,3\n"
    with pytest.raises(InputError, match="--time-unit"):
        read(text)
    assert read(text, time_unit="d").seconds == pytest.approx([0, 1, 2], abs=1e-3)

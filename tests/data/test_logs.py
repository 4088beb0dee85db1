import re

import numpy as np
import pandas as pd
import pytest

from wmplan.core.errors import InputError
from wmplan.data.logs import layout
from wmplan.data.logs.log import read_log
from wmplan.data.logs.options import LogOptions

CLEAN = """time,flow,heat
2024-03-19 23:59:58,1.5,1020
2024-03-19 23:59:59,-0.25,1021
2024-03-20 00:00:00,3,1022
2024-03-20 00:00:02,4.125,1023
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    return re.sub(r"2024.{15}", lambda found: pd.Timestamp(found[0]).strftime(spelling), CLEAN)


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_log(tmp_path / "log.csv", LogOptions(**options))


def assert_clean(log):
    assert log.table(log.named("flow,heat")).T.tolist() == [[1.5, -0.25, 3, 4.125], [1020, 1021, 1022, 1023]]
    assert log.seconds.tolist() == [0, 1, 2, 4]
    assert len(log.columns) == 2


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "grouped thousands": SEMICOLONS.replace(";10", ";1.0"),
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Pump 3, hall B, exported today\n\n" + CLEAN,
    "padded title": "Pump 3;;\n;;\n" + SEMICOLONS,
    "blank rows": HEADER + "\n" + ",,\n".join(ROWS) + "\n  \n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces and case": CLEAN.replace(",", " , ").replace("time", "Time").replace("flow", "FLOW"),
    "out of order": HEADER + "".join(ROWS[::-1]),
    "an index": ",time,flow,heat\n" + "".join(f"{i},{row}" for i, row in enumerate(ROWS)),
    "date and time apart": CLEAN.replace("time", "date,time").replace(" ", ","),
    "another name for time": CLEAN.replace("time", "Zeitpunkt"),
    **{
        spelling: dated(spelling)
        for spelling in (
            "%d.%m.%Y %H:%M:%S",
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%S.000+02:00",
            "%d-%b-%Y %H:%M:%S",
            '"%B %d, %Y %H:%M:%S"',
        )
    },
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_log_as_people_save_it_reads_as_a_clean_one(tmp_path, text):
    assert_clean(read(tmp_path, text))


def test_parquet_with_the_time_as_its_index(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    pd.read_csv(tmp_path / "a.csv", parse_dates=["time"], index_col=0).to_parquet(tmp_path / "a.parquet")
    assert_clean(read_log(tmp_path / "a.parquet"))


def test_empty_cells_stay_empty(tmp_path):
    log = read(tmp_path, CLEAN.replace("1021", "").replace(",3,", ",n/a,"))
    assert np.isnan(log.table(["flow", "heat"])).nonzero()[0].tolist() == [1, 2]


EARLY = dated("%d/%m/%Y %H:%M:%S").replace("19/", "01/").replace("20/", "01/").replace(" 00:", " 12:")


@pytest.mark.parametrize(
    ("text", "message", "option"),
    [
        (EARLY, "row 2.*day or the month first.*--date-order", {"date_order": "day-first"}),
        (CLEAN + ROWS[1], "row 6.*repeated from row 3.*--repeated-times", {"repeated_times": "first"}),
        ("a;b\n1,020;1\n1,021;2\n1,022;3\n1,023;4\n", "column 'a'.*--decimal", {"decimal": ","}),
        (CLEAN.replace("heat", "°C").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        ("x\n\n" + CLEAN.replace("1022", "hot"), r"log.csv, column 'heat', row 6: 'hot'", {"ignore": "heat"}),
        ("a, b, c\n" + CLEAN, "both row 1 and row 2.*--header-line", {"header_line": 2}),
        (CLEAN.replace("1021", "inf"), "column 'heat', row 3", {"ignore": "HEAT"}),
        (SEMICOLONS.replace("1,5", "1.5"), "column 'flow', row 3", {"ignore": "flow"}),
        ("date,x\n45370.1,1\n45370.2,1\n45370.3,1\n45370.4,1\n", "--time-unit", {"time_unit": "d"}),
        (dated("%H:%M:%S"), "row 4.*no date", {"time": "none", "ignore": "time"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, text, message, option):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
    assert len(read(tmp_path, text, **option)) == 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no table"),
        (HEADER, {}, "no rows"),
        ("".join(ROWS), {}, "no row names the columns"),
        (CLEAN, {"time": "tiem"}, "log.csv: Unknown column 'tiem'. Did you mean 'time'"),
        (CLEAN.replace("heat", "Flow"), {}, "2 columns have the name 'flow'"),
        (CLEAN.replace("1.5", "1,5"), {}, "row 2: the row has more cells"),
        (CLEAN.replace("1.5,1020", "1,5,,1020"), {}, "row 2: the row has more cells"),
        (CLEAN.replace("2024-03-20 00:00:00", ""), {}, "row 4: the row has values but no time"),
        (CLEAN + "Total,8,9\n", {}, "row 6: 'Total' is no time"),
    ],
)
def test_a_bad_log_is_refused_by_place(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


def test_rows_are_numbered_across_chunks_and_limits_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_CHUNK_CELLS", 6)
    assert_clean(read(tmp_path, SAVED["blank rows"]))
    with pytest.raises(InputError, match="row 5"):
        read(tmp_path, CLEAN.replace("1023", "x"))
    monkeypatch.setattr(layout, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, CLEAN)


def test_a_stretch_starts_at_each_episode_and_after_over_ten_usual_steps(tmp_path):
    times = [0, 1, 2, 3, 13, 24, 25]
    text = "run,time_s,x\nb10,0,1\n" + "".join(f"a,{t},1\n" for t in times)
    log = read(tmp_path, text, episode="run")
    assert log.starts(log.usual_step(5)).nonzero()[0].tolist() == [0, 5, 7]

import numpy as np
import pandas as pd
import polars as pl
import pytest

from caulk import InputError
from caulk.tables import TableOptions, read_table


def column(*cells, **options):
    return read_table({"x": list(cells)}, TableOptions(**options), name="t")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", " 2 ", "-3"], [1, 2, -3]),
        (["9007199254740993"], [9007199254740993]),
        (["1.5", "1e3", ".5"], [1.5, 1000, 0.5]),
        (["1,5", "1,234", "2"], [1.5, 1.234, 2]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1 234,5", "−2", "１，５"], [1234.5, -2, 1.5]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        ([1.5, "2,5", 3], [1.5, 2.5, 3]),
    ],
)
def test_numbers_are_read_by_the_mark_that_the_column_shows(cells, numbers):
    assert column(*cells).numbers("x").tolist() == numbers


@pytest.mark.parametrize("content", ['a,b\n1,7\n"1,234",8\n', "a;b\n1;7\n1.234;8\n"])
def test_an_ambiguous_number_needs_the_decimal_mark(read, content):
    with pytest.raises(InputError, match=r"t.csv, row 3: .* is ambiguous.*--decimal"):
        read(content).numbers("a")
    both = {read(content, decimal=mark).numbers("a")[1] for mark in ("point", "comma")}
    assert both == {1.234, 1234}


def test_another_column_can_show_the_decimal_mark(read):
    assert read("a;b\n1,234;0,5\n").numbers("a").tolist() == [1.234]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "about 2"], "t, row 1: 'about 2' in column 'x' is not a number"),
        (["1", "1_0"], "row 1"),
        (["1,5", "2.5"], "row 1: .* one decimal mark"),
        (["1", "NA", ""], r"row 1: column 'x' has no value \(and in 1 more\)"),
        ([1, True], "row 1"),
    ],
)
def test_what_is_not_a_number_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        column(*cells).numbers("x")


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024-02-01"], "2024-02-01"),
        (["2024-02-01T10:00:00.123456789"], "2024-02-01T10:00:00.123456789"),
        (["2024-02-01 10:00:00+02:00", "2024-02-01T10:00Z"], "2024-02-01T08:00"),
        (["01/02/2024 1:05 PM", "13/02/2024"], "2024-02-01T13:05"),
        (["01/02/24 12:05 am", "02/13/24"], "2024-01-02T00:05"),
        (["01.02.2024 10:00:00,5"], "2024-02-01T10:00:00.5"),
        (["2024/2/1"], "2024-02-01"),
        (["1-Feb-24"], "2024-02-01"),
        (["February 1st, 2024"], "2024-02-01"),
        (["Thu, 01 Feb 2024 10:00:00 GMT"], "2024-02-01T10:00"),
        (["20240201T100000Z"], "2024-02-01T10:00"),
        (["1500-02-01", "9999-12-31"], "1500-02-01"),
    ],
)
def test_dates_are_read_in_the_order_that_the_column_shows(cells, first):
    assert column(*cells).times("x")[0] == np.datetime64(first)


@pytest.mark.parametrize(
    ("cells", "message", "options", "first"),
    [
        (["01/02/2024"], "row 0: .*ambiguous.*--date-order", {"date_order": "mdy"}, "2024-01-02"),
        (
            ["2024-01-01 10:00", "2024-01-01 10:00Z"],
            "row 0: .*no offset.*--timezone",
            {"timezone": "Europe/Berlin"},
            "2024-01-01T09:00",
        ),
    ],
)
def test_an_ambiguous_instant_names_its_option(cells, message, options, first):
    with pytest.raises(InputError, match=message):
        column(*cells).instants("x")
    assert column(*cells, **options).instants("x")[0] == np.datetime64(first)


@pytest.mark.parametrize("bad", ["2024-02-30", "soon", "13/13/2024"])
def test_what_is_not_a_date_is_named(bad):
    with pytest.raises(InputError, match=f"row 1: '{bad}' in column 'x' is not a date"):
        column("2024-01-01", bad).instants("x")


def test_a_bad_first_cell_among_numbers_is_not_blamed_for_being_no_date():
    with pytest.raises(InputError, match="row 0: '#DIV/0!' in column 'x' is not a number"):
        column("#DIV/0!", "1", "2").times("x")


def test_durations_are_seconds_and_stored_zones_become_utc():
    assert column("00:01:30.5", "1 day, 0:00:00").times("x").tolist() == [90.5, 86400]
    frame = pd.DataFrame({"x": pd.to_datetime(["2024-01-01 10:00"]).tz_localize("Asia/Tokyo")})
    for table in (read_table(frame), read_table(pl.from_pandas(frame))):
        assert (table.times("x")[0], table.is_zoned("x")) == (np.datetime64("2024-01-01T01"), True)


def test_a_frame_gets_types_but_codes_stay_text(read):
    table = read(
        "zip;n;price;ok;at;name\n007;1;1,5;true;13.01.2024 10:00Z;NA\n7;2;;false;1.2.2024 0:00Z;x\n"
    )
    frame = table.to_frame("polars", times=["AT"])
    assert frame.dtypes == [
        pl.String,
        pl.Int64,
        pl.Float64,
        pl.Boolean,
        pl.Datetime("ns", "UTC"),
        pl.String,
    ]
    assert frame.drop("at").rows() == [("007", 1, 1.5, True, "NA"), ("7", 2, None, False, "x")]
    pd.testing.assert_frame_equal(table.to_frame("pandas", times=["at"]), frame.to_pandas())


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-9"}, {"delimiter": "::"}, {"decimal": "x"}, {"timezone": "Mars"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=repr(*options.values())):
        TableOptions(**options)

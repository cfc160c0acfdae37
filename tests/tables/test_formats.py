import datetime
import gzip
import json

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from caulk import InputError
from caulk.overlap import check_overlap
from caulk.tables import TableOptions, find_files, jsonfile, open_table, read_table

RECORDS = [{"id": 1, "text": "é\u2028x"}, {"id": 2, "text": None}, {"id": 3, "text": "007"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FRAME = pd.DataFrame(RECORDS)
EXPECTED = (["1", "2", "3"], ["é\u2028x", "", "007"])


def columns(table):
    return table.text("ID"), table.text("text")


@pytest.mark.parametrize("block", [7, 1 << 18])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", LINES),
        ("t.json", LINES),
        ("t.txt", LINES),
        ("t.jsonl", "\n" + LINES.replace("\n", " \r\n\r\n")),
        ("t.jsonl", LINES.encode("utf-16")),
        ("t.jsonl.gz", gzip.compress(LINES.encode("utf-8-sig"), mtime=0)),
        ("t.jsonl", "".join(json.dumps(record, indent=2) for record in RECORDS)),
        ("t.jsonl", json.dumps(RECORDS)),
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.json", json.dumps(RECORDS)[:-1] + ",\n]\n"),
        ("t.json", json.dumps({"version": 2, "data": RECORDS})),
        ("t.json", json.dumps({"id": [1, 2, 3], "text": ["é\u2028x", None, "007"]})),
        *(("t.json", FRAME.to_json(orient=it)) for it in ("columns", "index", "split", "table")),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_json_reads_the_same_in_every_layout(read, monkeypatch, name, content, block):
    monkeypatch.setattr(jsonfile, "BLOCK", block)
    monkeypatch.setattr(jsonfile, "_LARGE", block)
    assert columns(read(content, name)) == EXPECTED


def test_one_record_that_holds_a_list_is_not_taken_for_a_wrapper(read):
    record = {"text": "hello", "turns": [{"role": "user"}]}
    assert read(json.dumps(record), "t.json", expect=["text"]).text("text") == ["hello"]


def test_json_lines_are_numbered_by_line(read):
    assert list(read('{"a": 1}\n\n{"a": 2}\n', "t.jsonl").rows) == [1, 3]


def test_late_and_nested_keys_are_found(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text('{"a": 1, "meta": {"site": "x"}}\n' * 20_000 + '{"a": 2, "late": true}\n')
    with open_table(path) as stream:
        table = stream.read(["late", "meta.site"])
    assert table.text("late")[-2:] == ["", "true"]
    assert table.text("meta.site")[-2:] == ["x", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.json is empty"),
        ("[]", "t.json is empty"),
        ('{"a": 1}\n{"a": oops}\n{"a": 3}\n', "t.json, row 2: not valid JSON"),
        ('{"a": 1}\n{"a": 2}\noops\n{"a": 3}\n', "t.json, row 3: not valid JSON"),
        ('{"a": 1}\n{"a": "cut', "row 2: .*may be truncated"),
        ('{"a": "x"}\n{"a": "cut\n{"a": "y"}\n', "row 2"),
        ('[{"a": 1},\n{"a": 2}', "line 2: .*may be truncated"),
        ('{"a": 1}\n[1, 2]\n', r"row 2: \[1, 2\] is not a JSON object"),
        ('{"a": [1, 2], "b": [1]}', "columns differ in length"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "several tables.*--sheet"),
        ('{"a": ' + "[" * 1_000_000, "row 1: .*recursion depth"),
    ],
    ids=lambda value: value[:30],
)
def test_broken_json_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "t.json")


def test_brackets_in_a_string_are_not_nesting(read):
    assert read(json.dumps({"a": "[" * 1000}), "t.jsonl").text("a") == ["[" * 1000]


@pytest.mark.parametrize(("last", "text"), [(0.1, "0.1"), (float("nan"), ""), (2**70, str(2**70))])
def test_a_large_array_is_streamed_and_may_hold_whatever_python_writes(tmp_path, last, text):
    records = [{"n": at, "pad": "x" * 1000} for at in range(17_000)]
    (path := tmp_path / "t.json").write_text(json.dumps([*records, {"n": last}]))
    with open_table(path) as stream:
        batches = list(stream.batches(["n"]))
    assert max(map(len, batches)) < 1000
    assert [cell for it in batches for cell in it.text("n")] == [*map(str, range(17_000)), text]
    assert [row for it in batches for row in it.rows] == list(range(1, 17_002))
    path.write_text(json.dumps(records)[:-1])
    with pytest.raises(InputError, match="may be truncated"):
        read_table(path)


def test_parquet_is_read_whole_and_in_batches(tmp_path):
    FRAME.to_parquet(path := tmp_path / "t.parquet")
    assert columns(read_table(path)) == EXPECTED
    with open_table(path) as stream:
        assert [columns(batch) for batch in stream.batches(["text", "id"])] == [EXPECTED]
    (packed := tmp_path / "t.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert columns(read_table(packed)) == EXPECTED
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"t\.parquet.*truncated"):
        read_table(path)


def test_a_field_of_a_parquet_struct_is_a_column(tmp_path):
    pl.DataFrame({"meta": [{"site": "x"}, None]}).write_parquet(path := tmp_path / "t.parquet")
    with open_table(path) as stream:
        assert [batch.text("meta.site") for batch in stream.batches(["meta.site"])] == [["x", ""]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SHEET = [["id", "text"], *(list(record.values()) for record in RECORDS)]


@pytest.mark.parametrize("expect", [(), ["text"]])
def test_excel_with_a_title_a_margin_and_a_sheet_of_notes(tmp_path, expect):
    rows = [[None, "Export"], [], *([None, *row] for row in SHEET)]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"], ["by Friday"]], empty=[], data=rows)
    table = read_table(path, expect=expect)
    assert (table.columns, columns(table), table.rows) == (["id", "text"], EXPECTED, [4, 5, 6])
    assert "only the sheet 'data' was read" in table.notes[0]


def test_two_likely_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", train=SHEET[:2], test=SHEET)
    with pytest.raises(InputError, match=r"'train', 'test'.*--sheet"):
        read_table(path, expect=["text"])
    for sheet in ("Test", "2"):
        assert columns(read_table(path, TableOptions(sheet=sheet))) == EXPECTED
    with pytest.raises(InputError, match="did you mean 'test'"):
        read_table(path, TableOptions(sheet="tset"))


def test_excel_dates_are_instants_and_a_cut_workbook_is_refused(tmp_path):
    moment = datetime.datetime(2024, 2, 1, 12, 30)
    path = workbook(tmp_path / "t.xlsx", data=[["at"], [moment], [datetime.date(2024, 1, 2)]])
    assert list(read_table(path).times("at")) == list(pd.to_datetime([moment, "2024-01-02"]))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_table(path)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_axis([9, 4, 4]),
        FRAME.astype({"id": "Int64", "text": "category"}),
        FRAME.astype({"id": float, "text": object}),
        pl.DataFrame(RECORDS),
        pl.LazyFrame(RECORDS),
        pa.Table.from_pylist(RECORDS),
        pa.RecordBatch.from_pylist(RECORDS),
        RECORDS,
        {name: FRAME[name].to_numpy() for name in FRAME},
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_frames_read_like_files(frame):
    assert columns(read_table(frame)) == EXPECTED
    with open_table(frame) as stream:
        assert [(columns(it), list(it.rows)) for it in stream.batches()] == [(EXPECTED, [0, 1, 2])]


def test_what_is_not_a_table_is_refused():
    with pytest.raises(InputError, match="not a table"):
        read_table(42)


def test_a_folder_gives_its_tables_and_names_what_it_passed_over(tmp_path):
    for name in ("b.csv", "a/part.jsonl.gz", "README.md", "_SUCCESS", ".b.csv.crc", "~$b.xlsx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    tables = [str(tmp_path / "a/part.jsonl.gz"), str(tmp_path / "b.csv")]
    assert find_files(tmp_path) == (
        tables,
        [str(tmp_path / it) for it in ("README.md", "~$b.xlsx")],
    )
    assert find_files(tmp_path / "*.csv") == (tables[1:], [])
    with pytest.raises(InputError, match="no file matches"):
        find_files(tmp_path / "*.parquet")


def test_a_table_whose_name_starts_with_an_underscore_is_read(tmp_path):
    for name in ("a.csv", "_extra.csv", "_more/b.csv", "_temporary/c.csv", ".old/a.csv"):
        (path := tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"t\nthe row of {name}\n")
    test = {"t": ["the row of _extra.csv", "the row of _more/b.csv", "the row of _temporary/c.csv"]}
    report = check_overlap(tmp_path / "train", test, near=None)
    assert report.to_dict()["figures"]["pairs"][0]["exact"] == 2
    assert "passed over 2 files" in report.summary()


def test_numbers_that_a_workbook_stores_as_text_are_read_as_pandas_reads_them(tmp_path):
    rows = [["n", "x", "ok", "word", "odd"], ["7", "1.5", "True", "a", "1,234"]]
    path = workbook(tmp_path / "t.xlsx", data=[*rows, ["-2", None, "False", "3", "2,345"]])
    pd.testing.assert_frame_equal(
        read_table(path).to_frame("pandas"), pd.read_excel(path, engine="openpyxl")
    )

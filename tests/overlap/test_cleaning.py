import gzip
import json
import lzma
import os
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from caulk import InputError
from caulk.overlap import check_overlap
from caulk.tables import jsonfile, stream

SENTENCE = "The committee will meet again on the first Monday of March"
TRAIN = pd.DataFrame(
    {
        "text": ["=1+1", "Copy!", "twö\nlines", SENTENCE + " too", "last", f"{SENTENCE}. " * 2],
        "n": [1.5, 2, None, 4, 5, 6],
    }
)
KEPT = TRAIN.iloc[[0, 2, 4]]
TEST = {"text": ["copy", SENTENCE, "new"]}


def cleaned(*splits, **options):
    return check_overlap(*splits, text="text", write_clean="clean", **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_other_lines_of_a_csv_file_stay_byte_for_byte(folder, encoding, end):
    lines = [
        "Export",
        "",
        "id;text",
        '007;"café',
        'au lait"',
        '2;"COPY',
        '"',
        "",
        "3; x ",
        "4;copy",
    ]
    Path("a.csv").write_bytes(end.join(lines).encode(encoding))
    (file,) = cleaned("a.csv", TEST).cleaned
    assert (file.source, file.dropped) == ("a.csv", 2)
    kept = [*lines[:5], *lines[7:9], ""]
    assert Path(file.file).read_bytes() == end.join(kept).encode(encoding)


@pytest.mark.parametrize("packing", [gzip, lzma])
def test_json_lines_keep_their_spelling_and_their_compression(folder, packing):
    lines = ['\n{"text":  "a", "x": 1.10}\r\n', '{"text": "copy"}\n', '{"text": "\\u00e9"}']
    Path("a.data").write_bytes(packing.compress("".join(lines).encode()))
    cleaned("a.data", TEST)
    assert packing.decompress(Path("clean/a.data").read_bytes()).decode() == lines[0] + lines[2]


def test_a_record_of_several_lines_goes_whole(folder):
    records = [json.dumps({"text": it}, indent=1) + "\n" for it in ("copy", "a", "COPY", "b")]
    Path("a.json").write_text("".join(records))
    cleaned("a.json", TEST)
    assert Path("clean/a.json").read_text() == records[1] + records[3]


def test_a_line_with_two_records_is_not_dropped_for_one_of_them(folder):
    Path("a.jsonl").write_text('{"text": "a"}\n{"text": "copy"} {"text": "b"}\n')
    with pytest.raises(InputError, match="several records"):
        cleaned("a.jsonl", TEST)
    assert os.listdir("clean") == []


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_keeps_its_shape(folder, orient):
    TRAIN.to_json("a.json", orient=orient)
    cleaned("a.json", TEST)
    assert json.loads(Path("clean/a.json").read_text()) == json.loads(KEPT.to_json(orient=orient))


def test_a_large_json_array_is_streamed(folder, monkeypatch):
    monkeypatch.setattr(jsonfile, "_LARGE", 10)
    TRAIN.to_json("a.json", orient="records")
    cleaned("a.json", TEST)
    assert pd.read_json("clean/a.json").equals(KEPT.reset_index(drop=True))


@pytest.mark.parametrize("codec", ["zstd", "lz4", None])
def test_parquet_keeps_its_types_and_its_codec(folder, monkeypatch, codec):
    monkeypatch.setattr(stream, "BATCH_ROWS", 2)
    more = {"kind": pd.Categorical(list("aabbcc")), "lists": [[1]] * 6}
    TRAIN.assign(**more).to_parquet("a.parquet", compression=codec, row_group_size=4)
    cleaned("a.parquet", TEST)
    before, after = pq.ParquetFile("a.parquet"), pq.ParquetFile("clean/a.parquet")
    assert after.schema_arrow.equals(before.schema_arrow)
    assert after.read().to_pylist() == before.read().to_pylist()[::2]
    assert len({it.metadata.row_group(0).column(0).compression for it in (before, after)}) == 1


def test_a_workbook_keeps_its_values_and_text_is_no_formula(folder):
    book = openpyxl.Workbook()
    for row in [["text", "n"], ["=1+1", 1.5], ["copy", 2], ["007", None]]:
        book.active.append(row)
    book.active["A2"].data_type = "s"
    book.save("a.xlsx")
    cleaned("a.xlsx", TEST)
    sheet = openpyxl.load_workbook("clean/a.xlsx").active
    assert list(sheet.values) == [("text", "n"), ("=1+1", 1.5), ("007", None)]
    assert sheet["A2"].data_type == "s"


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_second_check_of_three_splits_finds_nothing(run, folder, side):
    (folder / "train/more").mkdir(parents=True)
    (folder / "train/0.csv").write_text("")
    TRAIN.assign(g=["a", "b", "c", "d", "01", "f"]).to_csv("train/1.csv", index=False)
    (folder / "train/more/2.jsonl").write_text('{"text": "in val", "g": "x"}\n')
    files = {
        "val": "text,g\nin val,v\nboth,v\nfine,w\n",
        "test": f"text,g\ncopy,t\n{SENTENCE},t\nboth,t\nby group,a\nspelt,1\nnew,u\n",
    }
    options = "--text text --group g"
    code, figures, text = run(
        f"train val.csv test.csv {options} --write-clean out --drop-from {side}", **files
    )
    dropped = [it["dropped"] for it in figures["cleaned"]]
    assert (code, dropped) == (1, [5, 1, 1] if side == "train" else [1, 5])
    assert "val.csv less 1 row" in text
    splits = (
        "out/train out/val.csv test.csv" if side == "train" else "train out/val.csv out/test.csv"
    )
    code, figures, _ = run(f"{splits} {options} --fail-on warning")
    assert (code, figures["matches"]) == (0, [])


def test_a_file_of_all_splits_is_written_whole(run, folder):
    run("all.csv --split part --write-clean out", all="t,part\na,test\nb,train\nA,train\nc,test\n")
    assert (folder / "out/all.csv").read_text() == "t,part\na,test\nb,train\nc,test\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv b.csv --write-clean .", "will not be overwritten"),
        ("a.csv b.csv --write-clean other", "will not be overwritten"),
        ("a.csv b.csv --write-clean b.csv/in", "not a writable folder"),
        ("other b.csv --write-clean other/clean", "would join that split"),
        ("a.csv other --write-clean other/clean", "would join that split"),
        ("a.csv b.csv --drop-from test", "add --write-clean"),
    ],
)
def test_nothing_is_written_over_or_among_the_users_files(run, folder, arguments, message):
    (folder / "other").mkdir()
    (folder / "other/a.csv").write_text("t\nmine\n")
    code, _, text = run(arguments, a="t\nx\ny\n", b="t\nx\n")
    assert (code, message in text) == (2, True)
    files = {it.as_posix(): it.read_text() for it in Path().rglob("*.csv")}
    assert files == {"a.csv": "t\nx\ny\n", "b.csv": "t\nx\n", "other/a.csv": "t\nmine\n"}


def test_a_frame_has_no_format_to_be_written_in(folder):
    with pytest.raises(InputError, match="no format"):
        cleaned(TRAIN, TEST)

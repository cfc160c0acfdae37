import bz2
import csv
import gzip
import io
import lzma
import os
import threading

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from caulk import InputError
from caulk.tables import TableOptions, delimited, dialect, open_table, rawfile, read_table

HEADER = ["id", "text", "site"]
ROWS = [
    ["007", 'She said "no", then; left', "Zürich"],
    ["7", "two\nlines – café", "NA"],
    ["x", "", "a|b"],
]


def written(rows, **format):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **format}).writerows(rows)
    return out.getvalue()


def cells(table):
    return [list(row) for row in zip(*map(table.text, table.columns), strict=True)]


CLEAN = written([HEADER, *ROWS])
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": written([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "lf, then crlf": written([HEADER]) + written(ROWS, lineterminator="\r\n"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": written([HEADER, *ROWS], delimiter=";"),
    "tabs": written([HEADER, *ROWS], delimiter="\t"),
    "pipes": written([HEADER, *ROWS], delimiter="|"),
    "declared delimiter": "sep=;\n" + written([HEADER, *ROWS], delimiter=";"),
    "all quoted": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "backslashes": CLEAN.replace('""', '\\"'),
    "blank rows": "\n" + written([HEADER, [], ROWS[0], ["", "", ""], *ROWS[1:], [" "], []]),
    "title": "Export, March 2024\n\n" + CLEAN,
    "title with a stray quote": '"Best" export\n' + CLEAN,
    "padded titles": "Export,,\nMade on,Monday,\n,,\n" + CLEAN,
    "title and semicolons": "Export, March\n" + written([HEADER, *ROWS], delimiter=";"),
    "trailing delimiters": written([[*row, ""] for row in (HEADER, *ROWS)]),
    "two files joined": written([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "gzip in two members": gzip.compress(CLEAN[:20].encode(), mtime=0)
    + gzip.compress(CLEAN[20:].encode(), mtime=0),
    "zstd": zstandard.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("expect", [(), ["text"]])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form, expect):
    table = read(SAVED[form], expect=expect)
    assert (table.columns, cells(table)) == (HEADER, ROWS)


def test_rows_are_numbered_as_in_a_spreadsheet_and_a_title_is_noted(read):
    table = read('Title\n\na,b\n"x\ny",1\n\nz,2\n')
    assert list(table.rows) == [4, 6]
    assert "row 3 was read as the header" in table.notes[0]


@pytest.mark.parametrize("expect", [(), ["text"]])
@pytest.mark.parametrize(
    "texts", [["hello, world", "yes, please", "no, thanks"], ["1,5", "2,5", "3,5"], ["a;b", "c"]]
)
def test_a_file_of_one_column_has_no_delimiter(read, texts, expect):
    assert read("\n".join(["text", *texts]), expect=expect).text("text") == texts


def test_an_empty_cell_in_a_file_of_one_column_is_a_row(read):
    assert read('text\na\n""\n\nb\n').text("text") == ["a", "", "b"]


def test_a_cell_that_reads_like_a_column_name_does_not_become_the_header(read):
    table = read("kind,body\nimage,a\ntext,b\nimage,c\n", expect=["text"])
    assert table.columns == ["kind", "body"]


def test_the_unnamed_index_of_pandas_does_not_make_the_header_a_title(read):
    assert cells(read(",text\n0,a\n1,b\n")) == [["0", "a"], ["1", "b"]]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello" she said', "plain"],
        ['"never closed', "plain", "more"],
        ['"opens here', "plain", 'closes here"', 'a 5" disk'],
        ['"whole"', 'say "this" too'],
    ],
)
def test_bare_quotes_in_tsv_are_text(read, texts):
    content = "id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(texts))
    assert read(content, "t.tsv").text("text") == texts


def test_a_bare_quote_far_down_a_tsv_file_swallows_no_rows(read):
    texts = ["plain text"] * 40_000 + ['"late', "one", 'two "x" y']
    assert read("a\tb\n" + "".join(f"1\t{text}\n" for text in texts), "t.tsv").text("b") == texts


@pytest.mark.parametrize(
    ("content", "options", "message", "settled"),
    [
        (
            'a\tb\n1\t"x\n2\ty"\n',
            {"quoting": "none"},
            "row 2.*--quoting",
            [["1", '"x'], ["2", 'y"']],
        ),
        ("a,b;c\n1,2;3\n", {"delimiter": "semicolon"}, "--delimiter", [["1,2", "3"]]),
        (
            "a\nПривет мир\n".encode("cp1251"),
            {"encoding": "cp1251"},
            "row 2.*--encoding",
            [["Привет мир"]],
        ),
        (
            "a\n日本語です\n".encode("shift_jis"),
            {"encoding": "shift_jis"},
            "--encoding",
            [["日本語です"]],
        ),
        ('a,b\n1,"x" y\n', {"quoting": "none"}, "row 2.*--quoting", [["1", '"x" y']]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    read, content, options, message, settled
):
    with pytest.raises(InputError, match=message):
        read(content)
    assert cells(read(content, **options)) == settled


LONG = ("a,b\n" + "".join(f"{at},{at * at}\n" for at in range(60_000))).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "t.csv is empty"),
        (b"\xef\xbb\xbf\r\n\n", "t.csv is empty"),
        (b"a,b\n", "no rows below its header"),
        (b"a,b\n1,2\n3\n4,5\n", "t.csv, row 3: the row has 1 cell but the header has 2"),
        (b'"Best" one\nx\ny\n', "t.csv, row 1: text follows the closing quote"),
        (b"a,b\n1,2,3\n", "t.csv, row 2: the row has 3 cells"),
        (b"a,b\n1,2,3,4,5\n", "t.csv, row 2: the row has 5 cells"),
        (b"Title\na,b,c\n1,2,3\n4,5\n6,7,8\n", "t.csv, row 4: the row has 2 cells"),
        (LONG + b"1,2,3\n", "t.csv, row 60002"),
        (b'a,b\n1,2\n3,"cut\n4,5\n', "row 3: a quote opens here and is never closed"),
        (
            gzip.compress(LONG, mtime=0)[:-4000],
            "t.csv is truncated",
        ),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-4], "t.csv is truncated"),
        (zstandard.compress(LONG)[:-4000], "t.csv is truncated"),
        (gzip.compress(LONG, mtime=0)[:-8] + bytes(8), "t.csv is damaged"),
        ("a\né\n".encode() + LONG + b"\xe9,x\n", "row 60004: the text is not valid UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "t.csv"),
        (b"<!DOCTYPE html><html>404</html>", "is HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_windows_1252_is_recognised_late_in_a_file(read):
    table = read(LONG + "é,ü\n".encode("cp1252"))
    assert cells(table)[-1] == ["é", "ü"]
    assert "Windows-1252" in table.notes[0]


@pytest.mark.parametrize(
    "text", ["£5", "naïve", "José Muñoz", "20°C", "µg", "it’s", "Größe", "ação", "crème brûlée"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_shortest_file_is_decoded_rightly(read, text, encoding):
    table = read(f"text\n{text}\n".encode(encoding))
    assert table.text("text") == [text]
    assert bool(table.notes) == (encoding == "cp1252")


def test_utf_8_with_a_stray_byte_is_not_taken_for_windows_1252(read):
    with pytest.raises(InputError, match="row 4: the text is not valid UTF-8"):
        read("a\ncafé\nZürich\n".encode() + b"\xe9\n")


def test_a_named_encoding_yields_to_a_byte_order_mark_and_is_doubted_on_utf_8(read):
    assert read("a\nмир\n".encode("utf-8-sig"), encoding="cp1251").text("a") == ["мир"]
    assert "looks like UTF-8" in read("a\nмир\n", encoding="cp1251").notes[0]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_a_damaged_archive_is_refused(read, pack):
    packed = pack(LONG)
    with pytest.raises(InputError, match=r"t\.csv is (damaged|truncated)"):
        read(packed[:10] + b"\xff" * 50 + packed[60:])


def test_the_content_says_whether_a_file_is_packed(read):
    assert cells(read(CLEAN, "t.csv.gz")) == ROWS
    assert cells(read(SAVED["xz"], "t.csv.gz")) == ROWS


def test_long_cells_are_read_and_the_limit_of_the_csv_module_is_left_alone(read):
    before, document = csv.field_size_limit(), 'a "line"\n' * 100_000
    assert read(written([["a", "b"], [1, document], [2, "x"]])).text("b") == [document, "x"]
    assert csv.field_size_limit() == before


@pytest.mark.parametrize("cell", ["x" * 600_000, '"' + "x\n" * 300_000 + '"'])
def test_a_cell_past_the_limit_is_refused(read, monkeypatch, cell):
    for module in (dialect, delimited):
        monkeypatch.setattr(module, "MAX_FIELD", 500_000)
    with pytest.raises(InputError, match=r"row 3: .* limit of 64,000,000 characters"):
        read(f"a,b\n1,2\n3,{cell}\n")


def test_batches_stay_small_when_every_cell_has_many_lines(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(written([["a", "b"], *([at, "line\n" * 2000] for at in range(300))]))
    with open_table(path, TableOptions(quoting="backslash")) as stream:
        sizes = [len(batch) for batch in stream.batches()]
    assert sum(sizes) == 300
    assert max(sizes) < 100


def test_columns_are_found_in_any_case_and_the_nearest_is_suggested(read):
    table = read(" Run ID ,Subject,x,x\n1,2,3,4\n")
    assert (table.find("run_id"), table.find("SUBJECT")) == ("Run ID", "Subject")
    assert table.get("session") is None
    with pytest.raises(InputError, match=r"group column 'subjet' is not in t.csv; .* 'Subject'"):
        table.find("subjet", role="group")
    with pytest.raises(InputError, match="more than one column named 'x'"):
        table.find("x")


def test_the_header_row_can_be_set_or_absent(read):
    assert cells(read("a,b\nc,d\n1,2\n", header_row=2)) == [["1", "2"]]
    assert read("a,b\nc,d\n", header_row=0).text("2") == ["b", "d"]


def test_a_missing_file_suggests_the_nearest(read):
    read(CLEAN, "train.csv")
    with pytest.raises(InputError, match=r"trian.csv does not exist; did you mean 'train.csv'"):
        read_table("trian.csv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert cells(read_table(pipe)) == ROWS


def outcome(path, options, block, split):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        patch.setattr(rawfile, "BLOCK", block)
        patch.setattr(delimited, "split", split)
        try:
            table = read_table(path, options)
        except InputError as error:
            return str(error)
    return cells(table), list(table.rows)


CELL = st.text(alphabet='ab ,;"\n\té😀中', max_size=6)


@settings(max_examples=150)
@given(st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1), st.integers(4, 60))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, block):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    rows = [[f"r{at}", *row] for at, row in enumerate(rows)]
    path.write_bytes(written([HEADER, *rows], lineterminator="\r\n").encode())
    assert outcome(path, TableOptions(), block, delimited.split)[0] == rows


@pytest.mark.skipif(delimited.split is None, reason="the C extension was not built")
@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(["x,y\n", "a,b\n", '"', '""', ",", "\n", "\r", " ", "é", "😀", '"x",'])
    ),
    st.sampled_from(["double", "none"]),
    st.integers(4, 60),
)
def test_the_c_splitter_agrees_with_the_csv_module(tmp_path_factory, pieces, quoting, block):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(["a,b\n", *pieces]).encode())
    options = TableOptions(delimiter=",", header_row=1, quoting=quoting)
    assert outcome(path, options, block, delimited.split) == outcome(path, options, 1000, None)

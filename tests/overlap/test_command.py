import gzip
import itertools
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from caulk.overlap import check_overlap, ids

EXAMPLE = [
    str(Path(__file__).parents[2] / "examples/overlap" / it) for it in ("train.csv", "test.csv")
]


def counts(figures):
    return [(it["train"], it["test"], it["exact"]) for it in figures["pairs"]]


def test_the_example_names_the_repeated_message_and_the_shared_campaign(caulk_command):
    result = caulk_command(
        "overlap", *EXAMPLE, "--text", "text", "--id", "id", "--group", "campaign"
    )
    assert result.returncode == 1
    assert all(name in result.stdout for name in ("te-02", "tr-04", "GIFT CARD", "bank-alert"))
    assert result.stderr == ""


def test_a_clean_pair_passes_with_its_figures(run):
    code, figures, _ = run("a.csv b.csv --text t --group g", a="t,g\nx,1\ny,1\n", b="T;G\nz;2\n")
    expected = {"train": "a.csv", "test": "b.csv", "train_rows": 2, "test_rows": 1}
    assert code == 0
    assert (
        figures["pairs"][0].items()
        >= (expected | {"exact": 0, "near": 0, "shared_groups": 0}).items()
    )


@pytest.mark.parametrize("train", ["shards", "shards/*.*"])
def test_a_split_can_be_a_folder_or_a_glob(run, folder, train):
    (folder / "shards").mkdir()
    (folder / "shards/0.csv").write_text("")
    (folder / "shards/1.csv").write_text("id,t\n1,x\n")
    (folder / "shards/2.jsonl.gz").write_bytes(gzip.compress(b'{"id": 1, "t": "y"}\n'))
    code, figures, text = run(f"{train} b.csv --text t --id id", b="id,t\n1,Y\n")
    assert (code, figures["pairs"][0]["train_rows"]) == (1, 2)
    assert figures["matches"][0]["train"]["file"] == os.path.join("shards", "2.jsonl.gz")
    assert "0.csv has no rows" in text


def test_one_file_can_hold_every_split(run):
    content = "t,part\na,Test\nb,dev\nA,train\nb,test\nc,TRAIN\n"
    _, figures, _ = run("all.csv --split part", all=content)
    assert counts(figures) == [("train", "dev", 0), ("train", "test", 1), ("dev", "test", 1)]
    assert [(it["train"]["row"], it["test"]["row"]) for it in figures["matches"]] == [
        (4, 2),
        (3, 5),
    ]


def test_splits_with_other_names_need_an_order(run):
    code, _, text = run("all.csv --split year", all="t,year\na,2024\na,2023\nb,2022\n")
    assert code == 2
    assert "--order" in text
    _, figures, text = run("all.csv --split year --order 2023,2024")
    assert counts(figures) == [("2023", "2024", 1)]
    assert "skipped splits: '2022'" in text


def test_whole_rows_match_across_decimal_marks_and_date_orders(run):
    clean = "t,x,day\na,1234.5,2024-02-01\nb,0.125,2024-01-13\n"
    saved = "T;x;day\na;1.234,50;01/02/2024\nb;0,125;13/01/2024\n"
    assert counts(run("a.csv b.csv", a=saved, b=clean)[1]) == [("a.csv", "b.csv", 2)]
    assert "--date-order" in run("a.csv b.csv", a=saved.rpartition("b;")[0])[2]
    assert counts(run("a.csv b.csv --date-order dmy")[1]) == [("a.csv", "b.csv", 1)]


CLEAN = "t,x,day\na,1.5,2024-02-01\nb,-1234.25,2024-01-13\nc,,\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("1.5", "$1.5").replace("-1234.25", '"-$1,234.25"'),
        CLEAN.replace("-1234.25", "$-1234.25"),
        CLEAN.replace("-1234.25", "($1234.25)"),
        CLEAN.replace("-1234.25", "1234.25-"),
        CLEAN.replace("1.5", "150%"),
        CLEAN.replace("1.5", "1.4999999999999998"),
        "t;x;day\na;1,50 €;01.02.2024\nb;-1.234,25 €;13.01.2024\nc;;\n",
        CLEAN.replace("c,,", "c,NA,#N/A"),
        "t,x,day\nz,0,unknown\na,1.5,01/02/2024\nb,-1234.25,13/01/2024\nc,,\n",
        "t,x,day\na,1.5,1 Feb 2024\nb,-1234.25,13 Jan 2024\nz,0,30 Feb 2024\nc,,\n",
    ],
)
def test_whole_rows_match_whatever_format_their_cells_were_shown_in(run, saved):
    _, figures, text = run("a.csv b.csv", a=saved, b=CLEAN)
    assert counts(figures) == [("a.csv", "b.csv", 3)]
    assert "skipped" not in text


@pytest.mark.parametrize("cell", ["-$5", "($5)", "5%", "5-"])
def test_a_format_that_changes_the_value_makes_no_copy(run, cell):
    _, figures, _ = run("a.csv b.csv", a=f"t,x\na,{cell}\n", b="t,x\na,$5\n")
    assert counts(figures) == [("a.csv", "b.csv", 0)]


@pytest.mark.parametrize("number", ["45323", "45323.4375", "1706745600000", "20240201"])
def test_dates_stored_as_numbers_on_one_side_are_refused(run, number):
    code, _, text = run("a.csv b.csv", a=f"t,x,day\na,1.5,{number}\n", b=CLEAN)
    assert code == 2
    assert f"column 'day' holds numbers (a.csv, row 2: '{number}') but dates (b.csv, row 2" in text
    assert run("a.csv a.csv")[0] == run("a.csv b.csv --text t")[0] == 1


def test_a_column_written_in_two_ways_is_named(run):
    text = run("a.csv b.csv", a="t,x,day\na,1.5 kg,01.02.24\n", b=CLEAN)[2]
    assert "mismatched column: column 'x' holds text (a.csv, row 2: '1.5 kg') but numbers" in text
    assert "skipped mismatched column: column 'day' holds text" in text
    _, figures, text = run("a.csv b.csv --date-order dmy", a="t,x,day\na,150%,01.02.24\n")
    assert counts(figures) == [("a.csv", "b.csv", 1)]
    assert "50% equals 0.5, not 50" in text


def test_another_column_shows_the_decimal_mark_of_a_whole_row(run):
    _, figures, _ = run("a.csv b.csv", a='n,x\n12.000,"1,5"\n', b="n,x\n12000,1.5\n12,1.5\n")
    assert [it["test"]["row"] for it in figures["matches"]] == [2]


def test_long_whole_numbers_keep_every_digit(run):
    _, figures, _ = run("a.csv b.csv", a=f"n\n{10**18}.0\n", b=f"n\n{10**18 + 1}\n{10**18}\n")
    assert [it["test"]["row"] for it in figures["matches"] if it["kind"] == "exact"] == [3]


def test_an_id_column_is_left_out_without_being_named():
    report = check_overlap(*EXAMPLE)
    assert "'id' left out of the row" in report.skipped[0].reason
    assert report.settings["text"] == ["campaign", "text", "label"]


def _parquet(frame):
    frame.to_parquet("narrow.parquet")
    return "narrow.parquet"


@pytest.mark.parametrize("twin", ["as stored", "widened", "before it was narrowed"])
@pytest.mark.parametrize(
    ("float_type", "held_as"),
    [
        ("float32", _parquet),
        ("float16", _parquet),
        ("float32", lambda frame: frame.astype("Float32")),
        ("float32", lambda frame: frame.astype("float[pyarrow]")),
        ("float32", pl.from_pandas),
        ("float32", lambda frame: {name: frame[name].to_numpy() for name in frame}),
    ],
)
def test_narrow_floats_match_their_csv_twin(folder, float_type, held_as, twin):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)) * [1, 1e-3, 1e4]).add_prefix(
        "x"
    )
    wide.iloc[0] = [np.nan, 0.1, 7]
    narrow = wide.astype(float_type)
    saved = {"as stored": narrow, "widened": narrow.astype(float)}.get(twin, wide)
    saved.to_csv("twin.csv", index=False)
    # The nearest other value is no copy.
    narrow.iloc[-1, 0] = np.nextafter(narrow.iloc[-1, 0], np.array(9, float_type))
    for splits in itertools.permutations([held_as(narrow), "twin.csv"]):
        report = check_overlap(*splits, near=None)
        assert [(it.rule, it.count) for it in report.findings] == [("exact-copy", 19)]
        assert f"3 columns compared as {float_type}" in report.notes[0]


def test_only_the_narrow_column_is_rounded_and_only_its_numbers():
    narrow = {"n": [2**24 + 1] * 2, "x": np.array([0.1, np.inf], np.float32)}
    other = {"n": [2**24, *[2**24 + 1] * 3], "x": ["0.1", "0.1", "1e300", "none of these"]}
    matches = check_overlap(narrow, other, near=None).to_dict()["figures"]["matches"]
    assert [it["test"]["row"] for it in matches] == [1]


@pytest.mark.parametrize("lead", ["Question: ", "Question:\n", "**Q**\t"])
def test_a_question_inside_a_chat_is_found_by_default(run, folder, lead):
    question = "A robe takes 2 bolts of blue fiber and half that much white. How many in all?"
    chat = {
        "messages": [{"role": "user", "content": lead + question + " Think first, and be brief."}]
    }
    (folder / "chat.jsonl").write_text(json.dumps(chat) + "\n")
    arguments = "chat.jsonl t.csv --text q --train-text messages"
    code, figures, _ = run(arguments, t=f"q\n{question}\n")
    assert (code, figures["pairs"][0]["contained"]) == (1, 1)
    assert run(f"{arguments} --no-contained")[1]["pairs"][0]["contained"] is None


def test_the_word_na_alone_in_a_row_is_a_text(run):
    assert counts(run("a.csv b.csv", a="t\nNA\n", b="t\nNA\nnull\n")[1]) == [("a.csv", "b.csv", 1)]


GOOD = "id,t\n1,x\n2,y\n"


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (
            "a.csv good.csv --id id",
            "id,t\n1,a\n2,b\n1,c\n",
            "a.csv, rows 2 and 4: the id '1' is rep",
        ),
        ("good.csv a.csv --id id", "id,t\n1,a\n ,b\n,c\n", "a.csv, rows 3 and 4: the id in column"),
        ("a.csv --split t --id id", "id,t,x\n1,train,a\n1,test,b\n", "rows 2 and 3"),
        ("a.csv --split t", "id,t\n1,train\n2,\n", "a.csv, row 3: the split"),
        ("a.csv --split t", "id,t\n1,train\n", "only the split 'train'"),
        ("good.csv a.csv --text t", "id,tt\n1,a\n", "did you mean 'tt'?"),
        ("good.csv a.csv", "p,q\n1,a\n", "no column in common"),
        ("good.csv a.csv", "", "a.csv is empty"),
        ("a.csv good.csv", "id,t\n", "a.csv is empty"),
        ("a.csv good.csv", "id,t\n1,x\n2\n", "a.csv, row 3"),
        ("a.csv", GOOD, "at least two splits"),
        ("a.csv a.csv a.csv good.csv", GOOD, "put a glob in quotes"),
        ("--semantic a.csv good.csv", GOOD, "put --semantic after the files"),
    ],
)
def test_bad_input_exits_2_and_leaves_no_file_of_matches(run, folder, arguments, content, message):
    code, _, text = run(f"{arguments} --matches m.csv", a=content, good=GOOD)
    assert code == 2
    assert message in text
    assert sorted(os.listdir(folder)) == ["a.csv", "good.csv"]


def test_a_repeated_id_is_found_among_those_kept_on_disk(run, monkeypatch):
    monkeypatch.setattr(ids, "_RUN", 1000)
    rows = "id,t\n" + "".join(f"{at},some text\n" for at in range(60_000))
    assert run("a.csv good.csv --id id", a=rows, good=GOOD)[0] == 0
    assert "rows 7 and 60002" in run("a.csv good.csv --id id", a=rows + "5,z\n")[2]


@pytest.mark.parametrize("option", ["--matches", "--report"])
def test_an_input_is_never_overwritten(run, folder, option):
    name = "a.jsonl" if option == "--matches" else "a.json"
    (folder / name).write_text('{"t": "x"}\n')
    code, _, text = run(f"a.* good.csv {option} {name}", good=GOOD)
    assert (code, (folder / name).read_text()) == (2, '{"t": "x"}\n')
    assert "will not be overwritten" in text


def test_a_threshold_on_the_command_line_outranks_the_configuration(run, folder):
    (folder / "pyproject.toml").write_text("[tool.caulk.overlap]\nno-near = true\ntext = ['t']\n")
    assert run("good.csv good.csv", good=GOOD)[1]["settings"]["near"] is None
    assert run("good.csv good.csv --near 0.9")[1]["settings"]["near"] == 0.9


def test_the_configuration_can_turn_containment_off(run, folder):
    (folder / "pyproject.toml").write_text("[tool.caulk.overlap]\ncontained = false\n")
    assert run("a.csv a.csv --text t", a=GOOD)[1]["settings"]["min_contained"] is None
    assert run("a.csv a.csv --text t --contained")[1]["settings"]["min_contained"] == 20


def test_memory_does_not_grow_with_the_training_side(folder, monkeypatch):
    monkeypatch.setattr(ids, "_RUN", 1000)
    (folder / "test.csv").write_text("id,t,g\n1,same,0\n")

    def peak(rows):
        lines = (f"{at},{'same' if at % 9 else at},{at}{'.' * 99}\n" for at in range(rows))
        (folder / "train.csv").write_text("id,t,g\n" + "".join(lines))
        tracemalloc.start()
        try:
            check_overlap("train.csv", "test.csv", text="t", id="id", group="g", jobs=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) * 1.3 > peak(50_000)


def test_no_frame_library_is_imported_for_files():
    script = (
        "import sys; from caulk.cli import invoke; invoke(['overlap', *sys.argv[1:]]);"
        "print({'pandas', 'polars', 'pyarrow', 'torch', 'pyspark'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, *EXAMPLE], capture_output=True, text=True
    )
    assert result.stdout.endswith("set()\n")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    import pty

    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "caulk", "overlap", *EXAMPLE, "--text", "text"]
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=variables)
    assert b"100%" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)

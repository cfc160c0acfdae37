import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from caulk.cli import invoke

EXAMPLES = Path(__file__).parents[2] / "examples" / "splits"
LEAKY = "split,subject,start,end\ntrain,007,0,1.5\ntest,007,0.75,2.25\ntest,7,0,1.5\n"


@pytest.fixture
def caulk(tmp_path, monkeypatch, capsys):
    """Run a command on a manifest; gives the exit code, the JSON report and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(command, content, *options, name="manifest.csv"):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        code = invoke([command, str(name), *map(str, options), "--report", "-"])
        out, err = capsys.readouterr()
        return code, json.loads(out) if out else None, err

    return run


@pytest.mark.parametrize(
    "content",
    [
        LEAKY,
        LEAKY.replace("\n", "\r\n").encode("utf-16"),
        LEAKY.replace(",", ";").replace(".", ",").upper(),
        "Windows of the study\n\n" + LEAKY.replace(",", "\t"),
        gzip.compress(LEAKY.encode(), mtime=0),
    ],
)
def test_a_leaky_manifest_fails_however_it_was_saved(caulk, content):
    code, report, _ = caulk("split", content, "--paradigm", "cross-subject")
    figures = report["figures"]
    assert (code, figures["group_stats"]["shared_subjects"]) == (1, ["007"])
    assert (figures["temporal_overlap_rate"], figures["max_window_overlap"]) == (0.5, 0.5)


def test_findings_point_at_the_files_own_rows(caulk):
    _, report, err = caulk("split", LEAKY.replace("\ntest", "\n\ntest", 1))
    assert report["findings"][0]["evidence"]["rows"] == [4]
    assert "--> manifest.csv:4" in err


def test_columns_are_named_by_option_and_a_near_miss_is_pointed_out(caulk):
    content = "fold,subject_id,site,t0,t1,y\ntrain,a,x,0,9,1\ntest,b,x,0,9,0\ndropped,a,x,0,9,0\n"
    options = ["--split", "fold", "--start", "t0", "--end", "t1", "--ignore-split", "dropped"]
    code, _, err = caulk("split", content, *options)
    assert code == 1
    assert "if it is 'subject_id', name it with --subject" in err
    options += ["--subject", "subject_id", "--label", "y"]
    assert caulk("split", content, *options)[0] == 0
    assert caulk("split", content, *options, "--group", "site")[0] == 1
    assert caulk("split", content, *options, "--time", "t0")[0] == 0


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (LEAKY, ["--subject", "subjet"], "did you mean 'subject'"),
        (LEAKY, ["--paradigm", "cross-session"], "session column 'session' is not in"),
        (LEAKY, ["--paradigm", "cross_session"], "cross-session"),
        (LEAKY.replace("end", "stop"), [], "--end names the column"),
        (LEAKY.replace("train", "trian"), [], "manifest.csv, row 2: 'trian'"),
        (LEAKY.replace("train", ""), [], "row 2: the split is missing"),
        (LEAKY.replace("2.25", "0.5"), [], "manifest.csv, row 3: the window (0.75, 0.5)"),
        (LEAKY.replace("2.25", "NaN"), [], "manifest.csv, row 3"),
        (LEAKY.replace("007,0,", "007,#DIV/0!,"), [], "in column 'start' is not a number"),
        (LEAKY, ["--gap", "soon"], "not a length of time"),
        (LEAKY, ["--gap=-1"], "not a length of time"),
        (LEAKY, ["--gap", "5s"], "plain numbers"),
        (LEAKY, ["--plot", "plot.txt"], "format of the plot"),
        ("", [], "manifest.csv"),
    ],
)
def test_a_bad_manifest_gives_2_and_its_cause(caulk, content, options, message):
    code, report, err = caulk("split", content, *options)
    assert (code, report) == (2, None)
    assert message in err


@pytest.mark.parametrize("content", ["split,x\ntrain,1\ntest,2\n", LEAKY.replace("test", "train")])
def test_a_manifest_with_nothing_to_compare_is_incomplete(caulk, content):
    assert caulk("split", content, "--plot", "plot.png")[0] == 3


@pytest.mark.parametrize(
    ("gap", "code"), [("60", 0), ("1min", 0), ("61s", 1), ("0.5h", 1), ("2 Minutes", 1)]
)
def test_a_gap_between_datetimes(caulk, gap, code):
    content = (
        "split,start,end\ntrain,2024-01-01T10:00+01:00,2024-01-01T10:01+01:00\n"
        "test,2024-01-01T09:02Z,2024-01-01T09:03Z\n"
    )
    assert caulk("split", content, "--gap", gap, "--time-order")[0] == code


def test_float32_rounding_in_parquet_is_not_overlap(caulk):
    start = np.arange(200, dtype=np.float32) * np.float32(0.1)
    frame = pd.DataFrame({"split": ["train", "test"] * 100, "start": start, "end": start + 0.1})
    assert caulk("split", frame.to_parquet(), name="manifest.parquet")[0] == 0


def test_the_plot_is_written(caulk):
    assert caulk("split", None, "--plot", "plot.png", name=EXAMPLES / "windows.csv")[0] == 1
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_clock_joins_the_manifest_and_the_metadata(caulk):
    code, report, err = caulk("clock", None, EXAMPLES / "run_times.csv", name=EXAMPLES / "runs.csv")
    assert (code, report["figures"]["leak_margin_s"]) == (1, -3450)
    assert len(report["figures"]["rule_b_overlaps"]) == 3
    assert "\nSimulated time\n" in err
    assert err.count("start every test run after") == 1


def test_clock_gives_a_next_step_where_no_finding_does(caulk):
    header = "run_id,split,sim_start_s,sim_end_s\na,train,0,1\n"
    assert "next: Give every run a side" in caulk("clock", header)[2]
    assert "next: Go ahead" in caulk("clock", header + "b,test,2,3\n")[2]


def test_clock_says_where_the_times_can_come_from(caulk):
    code, _, err = caulk("clock", None, name=EXAMPLES / "runs.csv")
    assert code == 2
    assert "help: give METADATA, or name it with --start; choose from 'run_id'" in err
    Path("times.csv").write_text("run_id,sim_start_s,stop\nrun-1,0,1\n")
    err = caulk("clock", None, "times.csv", name=EXAMPLES / "runs.csv")[2]
    assert "help: name it with --end" in err


def test_split_titles_its_table_and_names_the_paradigm_option(caulk):
    err = caulk("split", None, name=EXAMPLES / "windows.csv")[2]
    assert "\nSides (14 train rows, 4 test rows)\n" in err
    assert "name the paradigm with --paradigm" in err
    err = caulk("split", None, "--paradigm", "cross-subject", name=EXAMPLES / "windows.csv")[2]
    assert "\nSides (14 train rows, 4 test rows; cross-subject)\n" in err


def test_clock_reads_one_table_with_columns_named_by_option(caulk):
    content = "Name;Side;From;To;dt_s\na;Train;0;10,5;0,5\nb;test;11;20;0,5\n"
    options = ["--run-id", "name", "--split", "side", "--sim-start-s", "from", "--end", "to"]
    code, report, _ = caulk("clock", content, *options)
    assert (code, report["findings"], report["figures"]["leak_margin_s"]) == (0, [], 0.5)
    assert "'stride' is not in" in caulk("clock", content, *options, "--dt", "stride")[2]


def test_clock_joins_ids_stored_as_numbers_and_lists_the_unmatched(caulk):
    times = [{"run_id": n, "sim_start_s": n * 10, "sim_end_s": n * 10 + 5} for n in (1, 2)]
    Path("times.json").write_text(json.dumps(times))
    manifest = "run_id,split\n1,train\n2,test\n"
    assert caulk("clock", manifest, "times.json")[0] == 0
    code, report, _ = caulk("clock", manifest + "3,test\n", "times.json")
    assert (code, report["findings"][0]["evidence"]["runs"]) == (3, ["3"])
    assert caulk("clock", manifest + "1,test\n", "times.json")[0] == 1
    assert caulk("clock", manifest, "times.json", "--report", "times.json")[0] == 2


@pytest.mark.parametrize(("ours", "theirs"), [("1", "1.0"), ("01", "1"), ("S01", "S01 ")])
def test_subjects_that_differ_only_in_spelling_are_no_pass(caulk, ours, theirs):
    content = f"split,subject\ntrain,{ours}\ntest,{theirs}\n"
    code, report, _ = caulk("split", content, "--paradigm", "cross-subject")
    assert (code, report["findings"][0]["rule"]) == (3, "look-alike-ids")

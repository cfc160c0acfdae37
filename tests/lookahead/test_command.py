import json
import subprocess
import sys

import pytest

from caulk.cli import invoke

PIPELINES = """\
import pandas as pd
from settings import CUT

print("importing")


def total(frame):
    return frame[frame.ts <= CUT].groupby("shop").units.sum()


def honest(s):
    print("computing")
    return total(s["a"]).to_frame("sold")


def leaky(s):
    table = honest(s)
    table["mean"] = s["a"].groupby("shop").price.mean()
    return table


def waived(s):
    table = honest(s)
    table["mean"] = s["a"].groupby("shop").price.mean()  # caulk: ignore[reads-future] on purpose
    return table


def both(s):
    return honest(s).assign(other=total(s["b"]))


def broken(s):
    return s["a"].nope


if __name__ == "__main__":
    raise SystemExit("not to be run")
"""
POLARS = """\
def build(s):
    rows = s["a"]
    return rows.select("ts", "shop", x=rows["price"].shift(-2), due=rows["due"].dt.day())
"""
A, B, CUTOFF = "--source=a=sales.csv:ts", "--source=b=sales.parquet", "--cutoff=2024-03-01"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, sales):
    monkeypatch.chdir(tmp_path)
    sales.assign(due=sales.ts).to_csv("sales.csv", index=False)
    sales.to_parquet("sales.parquet")
    (tmp_path / "features.py").write_text(PIPELINES)
    (tmp_path / "settings.py").write_text("CUT = '2024-03-01'\n")
    (tmp_path / "in_polars.py").write_text(POLARS)
    yield
    sys.modules.pop("settings", None)


@pytest.fixture
def run(capsys):
    def command(*arguments):
        return invoke(["lookahead", *arguments]), *capsys.readouterr()

    return command


def test_exit_codes_and_the_line_to_change(run, tmp_path):
    assert run("features.py:honest", A, CUTOFF)[0] == 0
    code, out, _ = run("features.py:leaky", A, CUTOFF)
    assert code == 1
    assert "`mean` reads `a.price` up to 59 days ahead" in out
    assert "--> features.py:18" in out
    assert not (tmp_path / "__pycache__").exists()


def test_json_is_alone_on_standard_output(run):
    code, out, err = run("features.py:leaky", A, CUTOFF, "--report", "-")
    assert (code, json.loads(out)["figures"]["matrix"]["mean"]) == (1, {"a": "future"})
    assert "computing" in err


def test_a_comment_waives_one_feature(run):
    code, out, _ = run("features.py:waived", A, CUTOFF)
    assert code == 0
    assert "waived[reads-future]" in out


def test_what_discover_prints_is_a_declared_file(run, tmp_path):
    code, out, _ = run("features.py:both", A, B, "--discover")
    assert (code, json.loads(out)) == (0, {"sold": ["a"], "other": ["b"]})
    (tmp_path / "map.json").write_text(out, encoding="utf-16")
    assert run("features.py:both", A, B, "--declared", "map.json", CUTOFF)[0] == 0
    (tmp_path / "map.toml").write_text('sold = ["a"]\nother = ["a"]\n')
    code, out, _ = run("features.py:both", A, B, "--declared", "map.toml")
    assert code == 1
    assert "does not declare `b`" in out


def test_a_polars_pipeline_gets_polars_frames_with_typed_dates(run):
    code, out, _ = run("in_polars.py:build", A, "--row-time", "ts", "--key", "shop")
    assert code == 1
    assert "`x` reads `a.price` up to 2 days ahead" in out


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d-%b-%y", "%d/%m/%y", "%B %d, %Y"])
def test_other_dates_are_typed_however_they_were_written(run, sales, form):
    due = sales.ts.dt.strftime(form).mask(sales.index == 0, "NA")
    sales.assign(due=due).to_csv("sales.csv", index=False)
    assert run("in_polars.py:build", A, "--row-time=ts", "--key=shop", "--frames=polars")[0] == 1


def test_other_dates_that_stay_text_for_their_order_are_named(run, sales):
    sales.assign(due="01/02/2024").to_csv("sales.csv", index=False)
    out = run("features.py:honest", A, CUTOFF)[1]
    assert "'due' was handed over as text" in out
    assert "--date-order" in out


def test_times_can_stay_text(run, tmp_path):
    (tmp_path / "text.py").write_text("def f(s):\n    return s['a'].assign(y=s['a'].ts.str[:4])\n")
    assert run("text.py:f", A, "--row-time=ts", "--frames=pandas")[0] == 3
    assert run("text.py:f", A, "--row-time=ts", "--text-times")[0] == 0


def test_a_pipeline_that_raises_is_incomplete(run):
    code, out, err = run("features.py:broken", A, CUTOFF)
    assert code == 3
    assert "AttributeError" in out
    assert "features.py:33" in out
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["features.py", A], "names no function"),
        (["absent.py:f", A], "no such file"),
        (["features.py:honset", A], "did you mean 'honest'"),
        (["features.py:honest", "--source=sales.csv"], "NAME=PATH"),
        (["features.py:honest", A, A], "two sources"),
        (["features.py:honest", "--source=a=absent.csv:ts"], "absent.csv"),
        (["features.py:honest", "--source=a=sales.csv:tss"], "did you mean 'ts'"),
        (["features.py:honest", A, "--cutoff=soon"], "'soon'"),
        (["features.py:honest", A, "--declared=settings.py"], "should be JSON"),
        (
            ["features.py:honest", A, "--declared=r.json", "--report=r.json"],
            "will not be overwritten",
        ),
        (["features.py:honest", A, "--declared=r.json"], "listed twice"),
        (["features.py:honest", A, "--declared=r.json", "--discover"], "cannot go with"),
    ],
)
def test_bad_usage(run, tmp_path, arguments, message):
    (tmp_path / "r.json").write_text('{"sold": [], "sold": ["a"]}')
    code, _, err = run(*arguments)
    assert code == 2
    assert message in err


@pytest.mark.parametrize(
    ("hidden", "code", "text"),
    [
        (["polars", "pyarrow"], 0, "fail: 2 errors"),
        (["pandas", "pyarrow"], 0, "fail: 2 errors"),
        (["pandas", "polars"], 2, "pip install pandas"),
    ],
)
def test_the_demo_needs_either_library(hidden, code, text):
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({hidden})); "
        "runpy.run_module('caulk.lookahead.demo', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert text in done.stdout + done.stderr


def test_numbers_that_a_workbook_stores_as_text_reach_the_function_as_numbers(sales):
    sales.astype({"units": str, "price": str}).to_excel("sales.xlsx", index=False)
    assert invoke(["lookahead", "features.py:honest", "--source=a=sales.xlsx:ts", CUTOFF]) == 0
    assert invoke(["lookahead", "features.py:leaky", "--source=a=sales.xlsx:ts", CUTOFF]) == 1


def test_the_date_order_settles_the_cutoff_too(run):
    assert run("features.py:honest", A, "--cutoff=01/03/2024")[0] == 2
    assert run("features.py:honest", A, "--cutoff=01/03/2024", "--date-order=dmy")[0] == 0
    assert run("features.py:honest", A, "--cutoff=01/03/2024", "--date-order=mdy")[0] == 1

"""`caulk fix` as a command: what it leaves alone, what it writes, and how it ends."""

import json
import os
import random
import time
from pathlib import Path

import jsonschema
import pytest

import caulk
from caulk.core.errors import InputError
from caulk.fix import files
from tests.fix.harness import OPENING, fix, source_of
from tests.trace import processes, projects
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

LEAK = """
X = SelectKBest(k=5).fit_transform(X, y)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print("<b>", KNN(1).fit(X_train, y_train).score(X_test, y_test))
"""


def test_no_file_is_changed_and_the_output_is_shown_once(tmp_path, tmp_path_factory):
    far = tmp_path_factory.mktemp("elsewhere") / "model.bin"
    far.write_text("precious")
    done = fix(tmp_path, OPENING, LEAK, f"open({str(far)!r}, 'w').write('x'); open('new', 'w')")
    assert (done.code, done.reruns, done.stdout.count("<b>")) == (1, 2, 1)
    assert (far.read_text(), (tmp_path / "train.py").read_text()) == ("precious", done.source)
    assert not (tmp_path / "new").exists()


def test_apply_changes_the_file_and_ends_with_0(tmp_path):
    (tmp_path / "real.py").write_text(source_of(OPENING, LEAK))
    (tmp_path / "real.py").chmod(0o750)
    (tmp_path / "train.py").symlink_to("real.py")
    done = fix(tmp_path, options=["--apply", "--report", "a.html"])
    assert (done.code, done.patch["applied"]) == (0, True)
    assert (tmp_path / "train.py").is_symlink()
    assert (tmp_path / "real.py").stat().st_mode & 0o777 == 0o750
    again = fix(tmp_path)
    again.assert_honest()
    assert (again.reruns, again.patch) == (0, None)


def test_apply_ends_with_1_if_an_error_is_left(tmp_path):
    other = "print(KNN(1).fit(X[:300], y[:300]).score(X[200:], y[200:]))"
    done = fix(tmp_path, OPENING, other, LEAK, options=["--apply"])
    assert (done.code, done.patch["applied"]) == (1, True)
    assert [bool(each["evidence"].get("patched")) for each in done.alarms].count(True) == 1


def test_no_file_is_patched_if_one_has_changed_meanwhile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(name).write_bytes(b"old\n")
    changes = {name: files.Change(name, b"old\n", b"new\n") for name in "ab"}
    began = time.time_ns()
    Path("b").write_bytes(b"mine\n")
    with pytest.raises(InputError, match="b has changed"):
        files.apply(changes, began)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {
        "a": b"old\n",
        "b": b"mine\n",
    }


def test_a_patch_is_not_written_over_a_file_of_the_users(tmp_path):
    (tmp_path / "mine.patch").write_text("--- a/x\n")
    done = fix(tmp_path, OPENING, LEAK, options=["--patch", "mine.patch"])
    assert (done.code, done.stdout, (tmp_path / "mine.patch").read_text()) == (2, "", "--- a/x\n")


def test_a_rerun_that_takes_too_long_is_stopped(tmp_path):
    script = "import os, time\ntime.sleep(300 * (os.readlink('/proc/self/fd/1') == os.devnull))"
    done = fix(tmp_path, OPENING, LEAK, script, options=["--timeout", "0.5"])
    assert (done.code, done.patch, done.score["honest"]) == (1, None, None)
    assert "--timeout" in done.score["honest_reason"]


def test_a_script_that_fails_is_not_run_again(tmp_path):
    done = fix(tmp_path, OPENING, LEAK, "1 / 0")
    assert (done.reruns, done.score["honest_reason"]) == (0, "the first run did not finish")


def test_every_format_has_the_price_and_the_patch(tmp_path):
    reports = [word for end in ("html", "md", "sarif") for word in ("--report", f"a.{end}")]
    done = fix(tmp_path, OPENING, LEAK.replace("(X, y)", "(X, y)  # <i>", 1), options=reports)
    schema = Path(caulk.__file__).with_name("report.schema.json")
    jsonschema.validate(done.report, json.loads(schema.read_text()))
    page, markdown = ((tmp_path / f"a.{end}").read_text() for end in ("html", "md"))
    for text in (page, markdown, done.stderr):
        assert f"honest about {done.honest['value']:.3f}" in text
        assert "+X_test = select_k_best.transform(X_test)" in text
    assert ('class="interval"' in page, "<i>" in page) == (True, False)
    [result] = json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["results"]
    lines = done.source.splitlines(keepends=True)
    for each in result["fixes"][0]["artifactChanges"][0]["replacements"][::-1]:
        start, end = (each["deletedRegion"][key] - 1 for key in ("startLine", "endLine"))
        lines[start:end] = [each["insertedContent"]["text"]]
    fix(tmp_path, "".join(lines), command="run").assert_honest()


STAGES = {
    "Makefile": "all: table.csv\n\tpython score.py\ntable.csv: prepare.py\n\tpython prepare.py\n",
    "prepare.py": """
        import pandas as pd
        df = pd.read_csv("raw.csv")
        df["rate"] = df.groupby("shop")["y"].transform("mean")
        df.to_csv("table.csv", index=False)
    """,
    "score.py": """
        import pandas as pd
        from sklearn.naive_bayes import GaussianNB
        df = pd.read_csv("table.csv")
        train, test = df.iloc[:400], df.iloc[400:]
        model = GaussianNB().fit(train[["rate"]], train["y"])
        print((model.predict(test[["rate"]]) == test["y"]).mean())
    """,
}


def test_a_leak_in_an_earlier_stage_is_priced(tmp_path):
    folder = projects.project(tmp_path, STAGES)
    (folder / "Makefile").write_text(STAGES["Makefile"])
    draw = random.Random(0).randrange
    rows = (f"{draw(300)},{draw(2)},{at}" for at in range(600))
    (folder / "raw.csv").write_text("shop,y,id\n" + "\n".join(rows))
    done = projects.caulk(folder, "fix", "--exec", "make")
    [score] = done.report["figures"]["scores"]
    assert score["honest"], done.stderr
    assert score["honest"]["high"] < score["value"]
    assert sorted(os.listdir(folder)) == sorted([*STAGES, "raw.csv"])


def test_a_command_without_exec_is_told_the_way(tmp_path):
    done = fix(tmp_path, name="make")
    assert (done.code, "caulk fix --exec make" in done.stderr) == (2, True)


def test_the_tracing_options_of_run_hold_for_fix_too(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.caulk.run]\ngroup = ["ward"]\nquick = true\n')
    done = fix(tmp_path, OPENING, "print(KNN().fit(X[:300], y[:300]).score(X[300:], y[300:]))")
    assert (done.code, "'ward'" in done.report["incomplete"]) == (3, True)


def test_a_faulty_waiver_draws_one_note_however_often_the_script_runs(tmp_path, caulk_command):
    source = processes.LEAKY.replace("axis=0)", "axis=0)  # caulk: ignore[fit-on-tset] why")
    (tmp_path / "train.py").write_text(source)
    done = caulk_command("fix", "--apply", "train.py")
    assert done.stderr.count("did you mean 'fit-on-test'") == 1
    assert "rerun 1" in done.stderr

"""How `caulk run` starts and ends: bad input, faults, exit codes, options and notebook files."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.trace import harness
from tests.trace.processes import (
    CAULK,
    ENVIRONMENT,
    FIT,
    HONEST,
    LEAK,
    LEAKY,
    LOAD,
    SCORE,
    notebook,
    start,
    write,
)


@pytest.fixture
def run(tmp_path):
    def run(files, *arguments):
        files = files if isinstance(files, dict) else {"train.py": files}
        write(tmp_path, files)
        arguments = arguments or [next(iter(files))]
        done = start(tmp_path, *CAULK, "run", "--report", "report.json", *arguments)
        file = tmp_path / "report.json"
        report = json.loads(file.read_text()) if file.exists() else None
        scores = report["figures"]["scores"] if report else []
        places = [each["locations"][0] for each in report["findings"]] if report else []
        return SimpleNamespace(
            code=done.returncode,
            stdout=done.stdout,
            stderr=done.stderr,
            report=report,
            scores=scores,
            verdicts=[score["verdict"] for score in scores],
            causes=[(at["file"], at["cell"], at["line"]) for at in places],
        )

    return run


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"train.py": ""}, ["trian.py"], "trian.py does not exist\n  help: did you mean"),
        ({}, ["book.ipynb"], "book.ipynb does not exist"),
        ({"folder/a.txt": ""}, ["folder"], "cannot read folder"),
        ({"a.py": "print(1)\nx = = 1"}, [], "syntax error at a.py:2"),
        ({"a.py": "print(1)\nreturn"}, [], "syntax error at a.py:2"),
        ({"a.py": b"x = '\xff'\x00"}, [], "a.py is not Python source"),
        ({"a.ipynb": '{"cells": [<<<<<<<'}, [], "a.ipynb is not a valid notebook"),
        ({"a.ipynb": notebook("print(1)", "\nx = 1\n1 +")}, [], "syntax error at a.ipynb:cell 2:3"),
        ({}, ["-m", "no.such"], "there is no module named 'no.such'"),
        ({"a.py": "print(1)"}, ["-m", "a.py"], "there is no module named 'a.py'\n  help: leave"),
        ({"p/a.py": "print(1)"}, ["-m", "p.a.main"], "there is no module named 'p.a.main'"),
        ({"a.py": "x = = 1"}, ["-m", "a"], "syntax error at a.py:1"),
        ({"a.py": "print(1)"}, ["--report", "a.py/r.json", "a.py"], "cannot write a.py/r.json"),
        ({"a.py": "print(1)"}, ["--plugin", "nothing", "a.py"], "the plugin nothing did not load"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_and_nothing_runs(run, files, arguments, message):
    done = run(files, *arguments)
    assert (done.code, done.stdout, done.report) == (2, "", None)
    assert done.stderr.startswith(f"error: {message}")
    assert len(done.stderr.splitlines()) <= 2


def test_a_script_that_raises_shows_its_traceback_and_gets_its_report(run):
    done = run(HONEST + "{}['key']")
    assert (done.code, done.verdicts) == (3, ["clean"])
    assert done.report["incomplete"] == "the script raised KeyError"
    assert done.stderr.count('  File "') == 1
    assert "KeyError: 'key'" in done.stderr


def test_a_leak_that_was_found_before_the_script_raised_still_fails(run):
    done = run(LEAKY + "1 / 0")
    assert (done.code, done.causes) == (1, [("train.py", None, 5)])


def test_caulks_own_error_type_is_the_scripts_when_the_script_raises_it(run):
    done = run("import caulk\nraise caulk.InputError('mine')")
    assert (done.code, done.report["incomplete"]) == (3, "the script raised InputError")


def test_a_run_without_a_score_is_incomplete(run):
    done = run("print('hello')")
    assert (done.code, done.stdout, done.report["incomplete"]) == (
        3,
        "hello\n",
        "no score was seen; print a metric computed on held-out rows",
    )


@pytest.mark.parametrize(
    ("ending", "own", "code"),
    [
        ("sys.exit()", 0, 0),
        ("exit(0)", 0, 0),
        ("sys.exit(4)", 4, 3),
        ("sys.exit('gave up')", 1, 3),
        ("sys.stdout.flush(); os._exit(0)", 0, 0),
        ("sys.stdout.flush(); os._exit(4)", 4, 3),
    ],
)
def test_the_scripts_exit_code_is_reported(run, ending, own, code):
    done = run(f"{HONEST}import os, sys\n{ending}\nprint('never')")
    assert (done.code, done.report["figures"]["exit_code"], done.verdicts) == (code, own, ["clean"])
    assert len(done.stdout.splitlines()) == 1
    assert done.stderr.startswith("gave up\n") == ("gave up" in ending)


@pytest.mark.skipif(sys.platform == "win32", reason="signals differ")
@pytest.mark.parametrize(("source", "code"), [(HONEST, 3), (LEAKY, 1)], ids=["honest", "leaky"])
def test_ctrl_c_writes_what_is_known(tmp_path, source, code):
    waiting = "import sys\nwhile True:\n    sys.stdout.flush()\n    X[:2].sum()"
    write(tmp_path, {"train.py": source + waiting})
    with subprocess.Popen(
        [*CAULK, "run", "--report", "report.json", "train.py"],
        cwd=tmp_path,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background may have been told to ignore it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["incomplete"]) == (code, "the script was interrupted")
    assert len(report["figures"]["scores"]) == 1
    assert "KeyboardInterrupt" in stderr


@pytest.mark.parametrize("register", ["handler", "before"])
def test_a_fault_inside_a_hook_leaves_the_run_whole_and_the_score_unchecked(tmp_path, register):
    plugin = f"""
        from caulk.flow.operation import {register}

        @{register}("numpy.tanh")
        def broken(op):
            raise RuntimeError("a bug")
    """
    source = f"""{LOAD}X = np.tanh(X)
from sklearn.linear_model import Ridge
print(Ridge().fit(X[:40], y[:40]).score(X[40:], y[40:]))
"""
    write(tmp_path, {"bug.py": plugin})
    done = harness.trace(tmp_path, source, options=["--plugin", "bug.py"])
    assert done.report["figures"]["exit_code"] == 0
    assert float(done.stdout) > 0
    assert {"check": "tracer fault", "reason": "train.py:5: RuntimeError: a bug"} in done.report[
        "skipped"
    ]
    assert (done.code, done.verdicts) == (3, ["unchecked"])


def test_a_fault_inside_a_hook_shows_no_traceback_without_debug(run):
    plugin = "from caulk.flow.operation import handler\n"
    plugin += "handler('numpy.tanh')(lambda op: 1 / 0)"
    done = run({"a.py": f"{LOAD}np.tanh(X)", "bug.py": plugin}, "--plugin", "bug.py", "a.py")
    assert "tracer fault" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_module_is_traced(run):
    done = run({"pack/__init__.py": "", "pack/train.py": LEAKY}, "-m", "pack.train")
    assert (done.code, done.causes) == (1, [("pack/train.py", None, 5)])


def test_our_options_end_at_the_scripts_name(run):
    arguments = ["--help", "--strict", "-m", "--report", "x.json", "--", "a b", ""]
    done = run("import sys\nprint(sys.argv[1:])", "train.py", *arguments)
    assert done.stdout == f"{arguments}\n"


def test_report_dash_leaves_only_json_on_standard_output(run):
    noise = """
import atexit, os
os.system("echo from a child")
atexit.register(print, "from an exit handler")
class Late:
    def __del__(self):
        print("from a finalizer")
late = Late()
"""
    done = run(LEAKY + noise, "--report", "-", "train.py")
    assert json.loads(done.stdout) == done.report
    assert done.stderr.count("from a") == 3


def test_the_report_goes_where_it_was_asked_for_though_the_script_changes_folder(run):
    done = run(f"import os; os.mkdir('away'); os.chdir('away'); {LEAKY}")
    assert done.causes == [("train.py", None, 5)]


@pytest.mark.parametrize(
    "read", ["open('data.json').read()", "pathlib.Path('data.json').read_text()"]
)
def test_a_report_is_never_written_over_a_file_that_the_script_read(run, tmp_path, read):
    files = {"train.py": f"{LEAKY}import pathlib\n{read}", "data.json": "[1]"}
    done = run(files, "--report", "data.json", "train.py")
    assert (done.code, (tmp_path / "data.json").read_text()) == (2, "[1]")
    assert "data.json is not a report that caulk wrote" in done.stderr


def test_a_report_is_never_written_over_the_script(run, tmp_path):
    done = run({"train.md": HONEST}, "--report", "train.md", "train.md")
    assert (done.code, done.stdout, (tmp_path / "train.md").read_text()) == (2, "", HONEST)


def test_strict_stops_at_a_leak_that_nothing_could_excuse(run):
    source = f"""{LOAD}w = np.linalg.lstsq(X[:50], y[:50], rcond=None)[0]
try:
    print({SCORE})
except Exception:
    pass
print("went on")
"""
    done = run(source, "--strict", "train.py")
    assert (done.code, done.report["findings"][0]["rule"]) == (1, "test-in-train")
    assert "went on" not in done.stdout
    assert "Traceback" not in done.stderr


def test_strict_goes_on_while_a_later_score_could_be_the_test(run):
    done = run(LEAKY + "print('went on')", "--strict", "train.py")
    assert (done.code, done.stdout.splitlines()[-1]) == (1, "went on")


def test_a_comment_waives_a_finding(run):
    done = run(LEAKY.replace("axis=0)", "axis=0)  # caulk: ignore[fit-on-test] only centred"))
    assert (done.code, done.causes) == (0, [])
    assert "waived[fit-on-test] at train.py:5: only centred" in done.stderr


@pytest.mark.parametrize(
    ("table", "arguments", "code"),
    [
        ("[tool.caulk.run]\nfail-on = 'never'", [], 0),
        ("[tool.caulk.run]\nfail-on = 'never'", ["--fail-on", "error"], 1),
        ("[tool.caulk.rules]\nfit-on-test = 'warning'", [], 0),
        ("[tool.caulk.run]\nstrikt = true", [], 2),
    ],
)
def test_pyproject_gives_defaults(run, table, arguments, code):
    assert run({"train.py": LEAKY, "pyproject.toml": table}, *arguments, "train.py").code == code


def test_a_notebook_runs_with_its_magics_and_is_not_rewritten(run, tmp_path):
    book = notebook(
        "# Title",
        f"%matplotlib inline\n%load_ext caulk\n!echo from the shell\n{LOAD}",
        f"\n%%time\n\nunused = 1\n{LEAK}",
        f"unused = 2\n%time unused = 3\n%time {FIT}a, b = 1, 2",
        f"import asyncio\nawait asyncio.sleep(0)\n\n{SCORE}",
    )
    done = run({"books/a.ipynb": book})
    assert (done.code, done.causes) == (1, [("books/a.ipynb", 3, 5)])
    assert [(score["cell"], score["line"]) for score in done.scores] == [(5, 4)]
    assert "from the shell" in done.stdout
    assert done.stdout.count("Wall time") == 3
    assert "(1, 2)" not in done.stdout
    assert (tmp_path / "books/a.ipynb").read_text() == book


def test_a_cells_output_counts_as_reported_unless_a_semicolon_hides_it(run):
    cells = [LOAD + FIT, f"score = {SCORE}", f"{SCORE};", "score", f"%%time\n{SCORE}"]
    cells += [
        f"%%capture\n\nprint({SCORE})",
        "%config InteractiveShell.ast_node_interactivity='all'",
    ]
    done = run({"a.ipynb": notebook(*cells, f"{SCORE}\nlast = 1")})
    reported = [(s["reported_at"]["cell"], s["reported_at"]["line"]) for s in done.scores]
    assert (done.code, reported) == (0, [(4, 1), (5, 1), (6, 3), (8, 1)])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("prepare.py", LOAD + LEAK, ("prepare.py", None, 5)),
        ("prepare.ipynb", notebook("# Title", LOAD, "\n" + LEAK), ("prepare.ipynb", 3, 2)),
    ],
    ids=["script", "notebook"],
)
def test_what_a_notebook_runs_with_the_run_magic_is_traced(run, name, text, cause):
    pytest.importorskip("nbformat")
    done = run({"a.ipynb": notebook(f"%run {name}", FIT + SCORE), name: text})
    assert (done.code, done.causes) == (1, [cause])


def around(source, tag):
    book = json.loads(notebook(LOAD + FIT, source, SCORE))
    book["cells"][1]["metadata"]["tags"] = [tag]
    return {"a.ipynb": json.dumps(book)}


@pytest.mark.parametrize("source", ["1 / 0", "def (", "raise SystemExit(4)", "fine = 1"])
def test_a_cell_that_is_tagged_to_raise_does_not_end_the_notebook(run, source):
    done = run(around(source, "raises-exception"))
    assert (done.code, [score["cell"] for score in done.scores]) == (0, [3])


@pytest.mark.parametrize("source", ["print('it ran')", "def ("])
def test_a_cell_that_is_tagged_to_be_skipped_is_not_run(run, source):
    done = run(around(source, "skip-execution"))
    assert (done.code, [score["cell"] for score in done.scores]) == (0, [3])
    assert "it ran" not in done.stdout


def test_a_notebook_in_format_3_is_run(run):
    nbformat = pytest.importorskip("nbformat")
    old = nbformat.writes(nbformat.reads(notebook("# Title", LOAD + FIT, SCORE), 4), version=3)
    done = run({"a.ipynb": old})
    assert (done.code, [score["cell"] for score in done.scores]) == (0, [3])


def test_a_cell_that_raises_ends_the_notebook(run):
    done = run({"a.ipynb": notebook(HONEST, "x = 1\nx[0]", "print('never')")})
    assert (done.code, done.report["incomplete"]) == (3, "cell 2 raised TypeError")
    assert "x[0]" in done.stderr
    assert "never" not in done.stdout
    assert "caulk" not in done.stderr.partition("TypeError: ")[0]


def test_a_traceback_from_an_instruction_without_a_line_is_kept(run):
    interrupted = """
import sys, types
def wait():
    try:
        return sys._getframe()
    except OSError:
        pass
frame = wait()
at = next(start for start, _, line in frame.f_code.co_lines() if line is None)
raise KeyboardInterrupt().with_traceback(types.TracebackType(None, frame, at, -1))
"""
    done = run(HONEST + interrupted)
    assert (done.code, done.report["incomplete"]) == (3, "the script was interrupted")

"""The script behaves exactly as under `python`."""

import importlib.util
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.trace.processes import CAULK, FIT, LEAK, LOAD, SCORE, start, write

AWKWARD = sorted(Path(__file__).with_name("awkward").glob("*.py"))
_OURS = {"__pycache__", ".caulk"}
_SUMMARY = re.compile(r"(error|warning|note)\[|note:|skipped |Scores\n|incomplete: ")


def _needs(*modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")


@pytest.fixture
def compare(tmp_path):
    """Run both ways in the same folder and require the same. Returns the plain run, and report."""
    folder, report_file = tmp_path / "project", tmp_path / "report.json"

    def run(files, *command):
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, files)
        result = start(folder, *command, input="typed\n")
        made = (p for p in folder.rglob("*") if p.is_file() and not _OURS & {*p.parts})
        return result, {path: path.read_bytes() for path in made}

    def compare(files, *arguments, options=(), same_files=True):
        files = files if isinstance(files, dict) else {"script.py": files}
        arguments = arguments or ["script.py"]
        plain, plain_files = run(files, sys.executable, *arguments)
        traced, traced_files = run(
            files, *CAULK, "run", "--debug", "--report", report_file, *options, *arguments
        )
        assert traced.stderr[: len(plain.stderr)] == plain.stderr
        assert _SUMMARY.match(traced.stderr, len(plain.stderr)), traced.stderr
        assert len(re.findall(r"^(pass|fail|incomplete): ", traced.stderr, re.MULTILINE)) == 1
        assert traced.stdout == plain.stdout
        assert traced_files.keys() == plain_files.keys()
        assert traced_files == plain_files or not same_files
        report = json.loads(report_file.read_text())
        assert report["figures"]["exit_code"] == plain.returncode
        assert not [each for each in report["skipped"] if each["check"] == "tracer fault"]
        return plain, report

    compare.folder = folder
    return compare


_ENDINGS = {
    "errors": "ExceptionGroup: several",
    "exception_hook": "Original exception was",
    "frames": "truth value of a Series is ambiguous",
    "recursion": "RecursionError",
}


@pytest.mark.parametrize("script", AWKWARD, ids=lambda path: path.stem)
def test_awkward_python_runs_the_same(compare, script):
    source = script.read_text(encoding="utf-8")
    _needs(*"".join(re.findall(r"^# needs: (.*)", source)).split())
    plain, _ = compare(source)
    # A script that stopped early by mistake would compare nothing.
    assert _ENDINGS.get(script.stem, "") in plain.stderr
    expected = {"hard_exit": 5, "streams": 1}.get(script.stem, int(script.stem in _ENDINGS))
    assert plain.returncode == expected, plain.stderr


def test_joblib_leaves_the_work_to_the_workers(compare):
    _needs("joblib")
    source = f"""{LOAD}
import os, joblib
def work(i):
    return os.getpid(), X[i].sum()
pids = joblib.Parallel(n_jobs=2)(joblib.delayed(work)(i) for i in range(2))
print([(pid == os.getpid(), total) for pid, total in pids])
"""
    plain, report = compare(source)
    assert "True" not in plain.stdout
    assert not report["figures"]["notes"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is new in 3.12")
def test_type_parameters_run_the_same(compare):
    plain, _ = compare("""
        type Pair[T] = tuple[T, T]
        class Box[T: (int, str), *Rest](list[T]):
            def first[U](self, default: U = 1) -> T | U:
                return [(T, U) for _ in self][0], f"{f"{self[0] + 1:{"03"}}"}"
        print(Pair.__value__, Box([1]).first(), Box.first.__type_params__)
    """)
    assert "002" in plain.stdout


def test_long_and_deep_code_runs_the_same(compare):
    nested = "".join(f"  {' ' * n}for i{n} in range(1):\n" for n in range(18))
    plain, report = compare(
        "x = 1\nprint(" + " + ".join(["x"] * 900) + ")\n"
        "print('a'" + ".strip()" * 400 + ")\n"
        "print(" + "[" * 60 + "x" + "]" * 60 + ", " + "abs(" * 60 + "x" + ")" * 60 + ")\n"
        "print((" + "lambda: " * 40 + "x)" + "()" * 40 + ", max(" + "x, " * 600 + "))\n"
        f"def deep():\n if x:\n{nested}{' ' * 20}print(i17)\n"
        "deep()\n"
        "if x == 0: pass\n" + "".join(f"elif x == {100 - n}: print({n})\n" for n in range(100))
    )
    assert plain.stdout.endswith("0\n99\n"), plain.stderr
    [skipped] = report["skipped"]
    assert "an expression nested too deeply" in skipped["reason"]


@pytest.mark.parametrize(
    "source",
    [
        "# coding: latin-1\nprint(ascii('é'))\n1 / 0\n".encode("latin-1"),
        "\ufeffprint(ascii('é'))\r\nx = '''a\r\nb'''\r\n\x0c\r\nprint(repr(x), [][0])".encode(),
        "#!/bin/python\n# coding: shift_jis\n値 = '表'\nprint(ascii(値))".encode("shift_jis"),
        b'"""Words."""\nfrom __future__ import annotations\nprint(__doc__, input())',
        b"",
    ],
    ids=["latin-1", "bom-and-crlf", "shift-jis", "docstring-and-stdin", "empty"],
)
def test_a_source_file_is_read_as_python_reads_it(compare, source):
    plain, _ = compare(source)
    assert bool(plain.stdout) == bool(source)


def test_the_projects_modules_win_over_those_that_caulk_has_imported(compare):
    files = {f"{name}.py": f"print('own {name}')" for name in ("statistics", "click", "json")}
    files = {f"app/{name}": text for name, text in files.items()}
    plain, _ = compare(files | {"app/main.py": "import statistics, click, json"}, "app/main.py")
    assert plain.stdout.count("own") == 3


@pytest.mark.parametrize("helper", ["x = (", "import nowhere", "x = 1\nx[0]"])
def test_an_import_that_fails_has_the_same_traceback(compare, helper):
    plain, _ = compare({"script.py": "import pack.helper", "pack/helper.py": helper})
    assert "helper.py" in plain.stderr


def test_a_module_runs_as_with_python_m(compare):
    main = """
        import sys
        from . import value
        print(value, __name__, __package__, __spec__.name, __file__, sys.argv, sys.path[0])
        def depth(n):
            return depth(n + 1)
        depth(0)
    """
    files = {"pack/__init__.py": "import sys\nvalue = sys.argv[:]", "pack/__main__.py": main}
    plain, _ = compare(files, "-m", "pack", "--flag")
    assert "--flag" in plain.stdout


def test_project_modules_are_traced_and_installed_ones_are_not(compare):
    helper = "def centre(X):\n    return X - X.mean(axis=0)\n"
    source = f"""import sys
sys.path.append("env/site-packages")
import installed, own
{LOAD}X = own.centre(X)
{FIT}print({SCORE}, installed.centre.__code__.co_names)
"""
    files = {"script.py": source, "own.py": helper, "env/site-packages/installed.py": helper}
    _, report = compare(files)
    assert [each["locations"][0]["file"] for each in report["findings"]] == ["own.py"]
    assert [path.name.split(".")[0] for path in compare.folder.rglob("*.pyc")] == ["installed"]

    # The plain run leaves bytecode, which must not hide the module from the next traced run.
    assert start(compare.folder, sys.executable, "script.py").returncode == 0
    assert list(compare.folder.glob("__pycache__/own.*"))
    assert "own.py:2" in start(compare.folder, *CAULK, "run", "script.py").stderr


def test_a_project_that_is_installed_as_editable_is_traced(compare):
    source = f"""import importlib.util, os, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "own":
            return importlib.util.spec_from_file_location(name, os.path.abspath("src/own.py"))
sys.meta_path.append(Finder)
{LOAD}import own
X = own.centre(X)
{FIT}print({SCORE})
"""
    own = f"def centre(X):\n    {LEAK}    return X\n"
    _, report = compare({"script.py": source, "src/own.py": own})
    assert [each["locations"][0]["file"] for each in report["findings"]] == ["src/own.py"]


_BY_VALUE = """
def make(shift):
    def scale(values):
        return [abs(value) * 2 + shift for value in values]
    return scale
class Model:
    def predict(self, values):
        for _ in range(2):
            values = make(1)(values)
        return values
functions = [Model().predict, make(3), lambda v: [v[0] + 1], lambda v: [v[0] - 1]]
[function([1]) for function in functions]
"""


@pytest.mark.parametrize(
    ("library", "save", "load", "expected"),
    [
        ("cloudpickle", "functions", "saved", "[[7], [5], [0], [-2]]"),
        ("dill", "functions[1:]", "saved", "[[5], [0], [-2]]"),
        ("marshal", "functions[-2].__code__", "[type(lambda: 0)(saved, {})]", "[[0]]"),
    ],
    ids=["cloudpickle", "dill", "marshal"],
)
def test_code_saved_by_value_loads_without_caulk(compare, library, save, load, expected):
    _needs(library)
    source = f"import {library}\n{_BY_VALUE}open('saved', 'wb').write({library}.dumps({save}))"
    compare(source, same_files=False)
    loader = f"""
import sys, {library}
sys.modules["caulk"] = None
saved = {library}.loads(open("saved", "rb").read())
print([function([-1]) for function in {load}])
"""
    loaded = start(compare.folder, sys.executable, "-c", loader)
    assert loaded.stdout.strip() == expected, loaded.stderr

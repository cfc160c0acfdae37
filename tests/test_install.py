"""A wheel and a git URL each install into a fresh environment, with and without a C compiler."""

import functools
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.environments import PROJECT, ROOT, call, checked, create

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(os.name == "nt", reason="CC does not choose the compiler on Windows"),
]

COMPILERS = {"c": {}, "python": {"CC": "no-such-compiler"}}
OVERLAP = ["overlap", "train.csv", "test.csv", "--text", "text"]


@pytest.fixture(
    scope="module",
    params=[(way, kernel) for way in ("wheel", "git") for kernel in COMPILERS],
    ids="-".join,
)
def installed(request, repository, sdist, tmp_path_factory):
    way, kernel = request.param
    folder = tmp_path_factory.mktemp(f"{way}-{kernel}")
    run = functools.partial(checked, cwd=folder, env=COMPILERS[kernel])
    pip = [sys.executable, "-m", "pip", "--no-cache-dir"]
    if way == "wheel":
        # Building from the source distribution shows that it is complete too.
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", sdist)
        python = create(folder / "venv", *folder.glob("*.whl"))
    else:
        # uv links the dependencies from its cache, where pip would unpack them each time.
        python = create(folder / "venv", *PROJECT["dependencies"])
        run(*pip, "--python", python, "install", "--no-compile", f"git+{repository.as_uri()}")
    work = shutil.copytree(ROOT / "examples" / "overlap", folder / "work")
    return SimpleNamespace(
        kernel=kernel,
        work=work,
        package=next(folder.glob("venv/lib/*/site-packages/caulk")),
        caulk=functools.partial(call, python.with_name("caulk"), cwd=work),
    )


def test_help_lists_the_commands(installed):
    done = installed.caulk("--help")
    assert (done.returncode, done.stderr) == (0, "")
    commands = {"check", "clock", "demo", "explain", "lookahead", "overlap", "run", "split"}
    assert commands <= {word for line in done.stdout.splitlines() for word in line.split()[:1]}


def test_the_demo_finds_its_leak(installed):
    done = installed.caulk("demo")
    assert done.returncode == 0, done.stderr
    assert "error[" in done.stdout


def test_explain_shows_the_stored_scores(installed):
    scores = json.loads((ROOT / "src/caulk/core/rules/examples/scores.json").read_text())
    done = installed.caulk("explain", "fit-on-test")
    assert done.returncode == 0, done.stderr
    assert scores["fit-on-test"]["wrong"] in done.stdout


def test_overlap_finds_the_copies_and_names_its_kernel(installed):
    done = installed.caulk(*OVERLAP)
    assert done.returncode == 1, done.stderr
    assert "exact-copy" in done.stdout
    assert f"kernel: {installed.kernel}" in done.stdout


def test_every_module_and_data_file_is_installed(installed, repository):
    listed = checked("git", "ls-files", cwd=repository / "src" / "caulk").splitlines()
    wanted = [name for name in listed if Path(name).suffix not in (".c", ".h")]
    assert {"py.typed", "report.schema.json"} <= set(wanted)
    assert [name for name in wanted if not (installed.package / name).is_file()] == []
    assert len(list(installed.package.rglob("*.so"))) == (2 if installed.kernel == "c" else 0)


@pytest.mark.parametrize(
    ("arguments", "package"),
    [
        ([*OVERLAP, "--report", "report.html"], "jinja2"),
        ([*OVERLAP, "--semantic"], "sentence-transformers"),
        (["overlap", "train.parquet", "test.csv", "--text", "text"], "pyarrow"),
    ],
    ids=["html", "semantic", "parquet"],
)
def test_a_missing_extra_gives_one_line_with_the_install_command(installed, arguments, package):
    (installed.work / "train.parquet").write_bytes(b"PAR1" + bytes(8) + b"PAR1")
    done = installed.caulk(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    (error,) = done.stderr.splitlines()
    assert error.startswith("error: ")
    assert error.endswith(f" needs {package}; run: pip install {package}")

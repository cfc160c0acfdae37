"""Fresh environments with caulk installed in them, for the second tier."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
UV = [sys.executable, "-m", "uv", "--quiet"]

_HEAVY_EXTRAS = ("semantic", "spark")
_EXTRAS = [
    requirement
    for extra, requirements in PROJECT["optional-dependencies"].items()
    if extra not in _HEAVY_EXTRAS
    for requirement in requirements
]
_TOOLS = ["cloudpickle", "dill", "duckdb", "hypothesis", "openpyxl", "polars", "pytest"]
_TOOLS += ["markdown-it-py", "zstandard"]
_OLD_LIBRARIES = ["pandas==2.1.*", "scikit-learn==1.4.*", "scipy==1.11.*"]
# Nothing may lead back to the checkout, and without bytecode files big imports take seconds.
_DROPPED = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "CAULK_KERNEL")


def call(*command, cwd=ROOT, env=None):
    inherited = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | (env or {}),
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )


def checked(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stdout[-12000:] + done.stderr[-3000:]
    return done.stdout


def create(folder, *requirements, base=sys.executable):
    """A new environment that has only `requirements`. Returns its interpreter."""
    checked(base, "-m", "venv", "--without-pip", folder)
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    checked(*UV, "pip", "install", "--python", python, *requirements)
    return python


def snapshot(folder):
    """Commit the work tree, less what git ignores, to a new repository in `folder`."""
    listed = checked("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        checked(*git, *step)
    return folder


def _candidates(version, folder):
    """Interpreters that may be this version. The later ones have to be downloaded."""
    yield sys.executable
    yield shutil.which(f"python{version}")
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from pyenv.glob(f"versions/{version}.*/bin/python")
    call(*UV, "python", "install", "--no-bin", "--install-dir", folder / "uv", version)
    yield from folder.glob(f"uv/*/bin/python{version}")
    if mamba := shutil.which("micromamba"):
        prefix = folder / "conda"
        call(mamba, "create", "-yq", "-p", prefix, "-c", "conda-forge", f"python={version}")
        yield from prefix.glob("bin/python")


def _lowest(requirement):
    bounded = re.fullmatch(r"([\w.-]*)>=([\d.]+)", requirement)
    assert bounded, f"{requirement!r} is not a plain lower bound"
    return bounded.groups()


def for_tests(version, source, folder):
    """caulk, its light extras and the test tools, on a Python `version` or at their "oldest"."""
    needs = [*_EXTRAS, "pandas", "scikit-learn"]
    if version == "oldest":
        version = _lowest(PROJECT["requires-python"])[1]
        needs = ["==".join(_lowest(it)) for it in PROJECT["dependencies"] + _EXTRAS]
        needs += _OLD_LIBRARIES
    # A pyenv shim is on the PATH even for a version that is not selected, and then fails.
    found = (path for path in _candidates(version, folder) if path)
    base = next((it for it in found if f" {version}." in call(it, "--version").stdout), None)
    assert base, f"Python {version} is not on the PATH or under pyenv, and could not be fetched"
    return create(folder / "venv", source, *needs, *_TOOLS, base=base)


def passed(python, folder, *arguments):
    """Run some of our tests with another interpreter. All must pass; returns how many did."""
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", folder / "tests"]
    summary = checked(python, "-m", "pytest", *options, *arguments).splitlines()[-1]
    return int(re.search(r"(\d+) passed", summary)[1])

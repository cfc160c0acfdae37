"""Set up a virtual environment beside this file, then run an example, the tests or the checks.

python dev.py example          `caulk fix` on a bundled script
python dev.py quick [ARGS]     a test of every part, in under a minute; ARGS go to pytest
python dev.py test [ARGS]      the tests
python dev.py heavy [ARGS]     the second tier: cluster, browser, models, other Pythons
python dev.py lint             ruff, mypy and the layering check
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")

EXAMPLE_NEEDS = ["-e", ".[html]", "scikit-learn"]
TEST_NEEDS = ["-e", ".[parquet,excel,notebook,html,plot]", "-r", "requirements-dev.txt"]
HEAVY_NEEDS = ["-e", ".[semantic,spark]", "-r", "requirements-dev.txt"]


def tool(name: str, *arguments: str) -> int:
    path = f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"
    environment = {**os.environ, "PATH": path}
    # The tests start caulk hundreds of times, and should not compile it anew for each.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.call([BIN / name, *arguments], cwd=ROOT, env=environment)


def install(needs: list[str]) -> None:
    """Install `needs`, unless the same was done since the files that describe it last changed."""
    recipes = ["pyproject.toml", "requirements-dev.txt", "setup.py", "src/**/*.c"]
    digest = hashlib.sha256(repr(needs).encode())
    for file in (file for pattern in recipes for file in sorted(ROOT.glob(pattern))):
        digest.update(file.read_bytes())
    stamp = VENV / f"installed-{digest.hexdigest()[:16]}"
    if stamp.exists():
        return
    if not BIN.is_dir():
        venv.create(VENV, with_pip=True)
    print(f"Installing into {VENV.name}: {' '.join(needs)}", file=sys.stderr, flush=True)
    if tool("python", "-m", "pip", "install", "--quiet", *needs):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main(task: str = "", *arguments: str) -> int:
    if task == "example":
        install(EXAMPLE_NEEDS)
        code = tool("caulk", "fix", "examples/gene_selection.py")
        if code == 2:
            # This system has no scratch copy to rerun it in.
            code = tool("caulk", "run", "examples/gene_selection.py")
        # The example leaks on purpose, so a finding (exit code 1) is the success.
        return 0 if code == 1 else code or 1
    if task == "quick":
        install(TEST_NEEDS)
        lines = (ROOT / "tests" / "quick.txt").read_text().splitlines()
        chosen = [line for line in lines if line and not line.startswith("#")]
        return tool("pytest", "-q", *chosen, *arguments)
    if task == "test":
        install(TEST_NEEDS)
        return tool("pytest", "-q", "-n", "auto", *arguments)
    if task == "heavy":
        install(TEST_NEEDS)
        install(HEAVY_NEEDS)
        return tool("pytest", "-q", "-m", "heavy", *arguments)
    if task == "lint":
        install(TEST_NEEDS)
        checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]
        return max(tool(*check) for check in checks)
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("caulk needs Python 3.11 or later.")
    sys.exit(main(*sys.argv[1:]))

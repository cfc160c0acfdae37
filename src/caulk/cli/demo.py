"""`caulk demo`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from caulk.cli.common import shared_options
from caulk.cli.output import Output

if TYPE_CHECKING:
    from caulk.core.report import FailOn, Report

_DATA = """\
import numpy as np

# 200 patients and 4,000 genes, all noise: no model can do better than 0.5.
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4000))
y = rng.integers(0, 2, 200)

"""
_SPLIT = """\
X_train, X_test, y_train, y_test = X[:120], X[120:], y[:120], y[120:]
"""
_CHOICE = """\
gap = {X}[{y} == 1].mean(axis=0) - {X}[{y} == 0].mean(axis=0)
genes = np.argsort(np.abs(gap))[-100:]
"""
_MODEL = """\

weights = np.linalg.solve(
    X_train[:, genes].T @ X_train[:, genes] + 500 * np.eye(100),
    X_train[:, genes].T @ (2 * y_train - 1),
)
predicted = (X_test[:, genes] @ weights > 0).astype(int)
accuracy = np.mean(predicted == y_test)
print(f"accuracy: {accuracy:.3f}")
"""
_SCRIPTS = {
    "leaky.py": _DATA + _CHOICE.format(X="X", y="y") + _SPLIT + _MODEL,
    "repaired.py": _DATA + _SPLIT + _CHOICE.format(X="X_train", y="y_train") + _MODEL,
}


@click.command("demo", params=shared_options("report", "fail-on", "color", "debug"))
@click.pass_context
def command(
    ctx: click.Context, report: tuple[str, ...], fail_on: FailOn, color: str, debug: bool
) -> int:
    """See a leak found, and then repaired.

    It runs two small numpy scripts in a temporary folder, and downloads nothing. --report writes
    the leaky script's report, and --fail-on applies to both. The exit code is 0 if both
    verdicts are the right ones.
    """
    import tempfile

    from caulk.core.config import Config
    from caulk.project.process import run_check
    from caulk.render import terminal

    ctx.ensure_object(dict)["debug"] = debug
    output = Output(Config(), report, fail_on, color, debug)
    stream = sys.stderr if output.json_on_stdout else sys.stdout

    def say(text: str) -> None:
        click.echo(text, stream)

    def run(script: str) -> Report:
        say(f"\n$ caulk run {script}")
        judged = run_check(["run", "--fail-on", fail_on, script], Path.cwd(), debug=debug).report
        terminal.show(judged, stream, color)
        return judged

    with tempfile.TemporaryDirectory(prefix="caulk-demo-") as scratch, contextlib.chdir(scratch):
        # An empty table keeps any other project's settings out.
        Path("pyproject.toml").write_text("[tool.caulk]\n")
        for name, source in _SCRIPTS.items():
            Path(name).write_text(source)
        say("This script finds a pattern in pure noise:\n")
        for number, line in enumerate(_SCRIPTS["leaky.py"].splitlines(), 1):
            say(f"{number:>4}  {line}".rstrip())
        leaky = run("leaky.py")
        say("\nNow the genes are chosen after the split, from the training rows only.")
        repaired = run("repaired.py")
        output.write(leaky)
    if not (leaky.errors and repaired.ok):
        raise RuntimeError("the demo's scripts were misjudged")
    say("\nNext, try your own script or notebook: caulk run train.py")
    return 0

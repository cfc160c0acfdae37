"""Run `python` and `caulk run` as a user does, in processes of their own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

# Without bytecode files every import of a big library takes many seconds.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
}
CAULK = [sys.executable, "-m", "caulk"]
if (_installed := Path(sys.executable).with_name("caulk")).exists():
    CAULK = [str(_installed)]

LOAD = """\
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X @ [1.0, 2.0, 3.0] + rng.normal(size=60)
"""
FIT = "w = np.linalg.lstsq(X[:40], y[:40], rcond=None)[0]\n"
SCORE = "np.mean((X[40:] @ w - y[40:]) ** 2)"
LEAK = "X = X - X.mean(axis=0)\n"
HONEST = f"{LOAD}{FIT}print({SCORE})\n"
LEAKY = f"{LOAD}{LEAK}{FIT}print({SCORE})\n"
"""The leak is on line 5. Neither script needs more than numpy, which keeps them quick."""


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if type(content) is bytes else textwrap.dedent(content).encode())


def notebook(*cells):
    """The text of a notebook. A cell that starts with `# ` is Markdown."""
    made = [
        {"cell_type": "markdown", "metadata": {}, "source": text}
        if text.startswith("# ")
        else {"cell_type": "code", "metadata": {}, "source": text.splitlines(keepends=True)}
        | {"outputs": [], "execution_count": None}
        for text in cells
    ]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": made})


def start(folder, *command, more=(), **options):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={**ENVIRONMENT, "IPYTHONDIR": str(Path(folder, ".ipython")), **dict(more)},
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=300,
        **options,
    )

"""Runs as each Python process under a run starts, and waits for any of the project's code.

Tools such as pip and DVC never meet any, and so never load the tracer.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import types
from typing import Any

from caulk.core import audit
from caulk.core.run_settings import Settings
from caulk.core.user_code import is_project_file
from caulk.tracer.launch import kernel
from caulk.tracer.launch.finder import ProjectFinder, Spec

_WITHOUT_DATA = {
    "__future__",
    "argparse",
    "datetime",
    "logging",
    "math",
    "os",
    "os.path",
    "platform",
    "re",
    "sys",
    "time",
}
_WAYS_IN = {"open", "fdopen", "popen", "stdin", "input", "exec", "eval", "__import__", "fork"}


class _Process:
    is_installed = False
    settings: Settings | None = None
    finder: ProjectFinder | None = None
    child: types.ModuleType | None = None


def _is_tool(script: str, folder: str) -> bool:
    """A command that was installed, such as `dvc`, which lies beside no `site-packages`."""
    place = os.path.dirname(os.path.realpath(script))
    if os.path.basename(place) not in ("bin", "sbin", "Scripts"):
        return script.endswith(".exe")
    is_outside = not place.startswith(os.path.join(os.path.realpath(folder), ""))
    return is_outside or any(
        os.path.exists(os.path.join(place, n)) for n in ("python", "python.exe")
    )


def _can_reach_data(script: str) -> bool:
    """Not if it neither opens files nor imports anything that could. It then needs no tracer."""
    import ast

    try:
        with open(script, "rb") as file:
            nodes = list(ast.walk(ast.parse(file.read())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True
    names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    return not (names.isdisjoint(_WAYS_IN) and modules <= _WITHOUT_DATA)


def install() -> None:
    if _Process.is_installed:
        return
    _Process.is_installed, _Process.settings = True, Settings.of_parent()
    if _Process.settings is None:
        return
    _Process.finder = ProjectFinder(_found)
    _Process.finder.install()
    atexit.register(lambda: _Process.child and _Process.child.end())
    kernel.name_notebooks()
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    if os.path.isfile(script) and is_project_file(script):
        if not _is_tool(script, _Process.settings.folder) and _can_reach_data(script):
            audit.let_debuggers_in()
            audit.listen({"cpython.run_file": _run_script})


def stand_down() -> None:
    """This process starts a run of its own."""
    _Process.is_installed, _Process.settings, _Process.child = True, None, None
    with contextlib.suppress(ValueError):
        sys.meta_path.remove(_Process.finder)  # type: ignore[arg-type]


def wake(name: str = "") -> None:
    """Start the trace, unless it has started. `name` is that of the code which needs it."""
    settings = _Process.settings
    if settings is None or _Process.child is not None:
        return
    # A `statistics.py` of the project's must not stand in for the one that we need.
    theirs, _Process.settings = sys.path[:], None
    sys.path[:] = [each for each in theirs if not is_project_file(each or ".")]
    try:
        from caulk.tracer.launch import child, plugins
    finally:
        sys.path[:] = theirs
    plugins.load_plugins(settings.plugins, settings.folder)
    _Process.settings, _Process.child = settings, child
    child.begin(settings, name, wake)


def _found(spec: Spec, is_own: bool) -> None:
    if spec.name == "IPython" and kernel.is_one():
        kernel.trace_when_ready(spec, wake)
    if is_own:
        wake(spec.origin or "")
    if _Process.child is not None:
        _Process.child.found(spec, is_own)


def _run_script(_: tuple[Any, ...]) -> None:
    """Python is about to run the script. To do so with hooks, we run it and then exit."""
    audit.listen({})
    wake(sys.argv[0])
    if _Process.child is not None:
        _Process.child.run_script()

"""One whole run, in this process."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.core.scripts import display_path
from caulk.judge.report import RunReport
from caulk.tracer.conclusion import conclude
from caulk.tracer.launch import ending, process, root, script, tracing


def _prepare(target: str, arguments: Sequence[str], module: bool) -> Callable[[], None]:
    if module:
        return script.prepare_module(target, arguments)
    if target.lower().endswith(".ipynb"):
        from caulk.tracer.launch.notebook import prepare_notebook

        return prepare_notebook(target, arguments)
    return script.prepare_script(target, arguments)


def run_here(
    target: str,
    arguments: Sequence[str],
    deliver: Callable[[RunReport], int],
    *,
    module: bool = False,
    output_to_stderr: bool = False,
    **options: Any,
) -> int:
    """Run the user's code as this process's `__main__`, and return what `deliver` does.

    Only the end of the process can follow.
    """
    surroundings, started_in = process.Surroundings(output_to_stderr), os.getpid()

    def finish(outcome: ending.Outcome) -> int:
        tracing.stop(is_exit=outcome.exit_code == 0)
        with surroundings.ours():
            return deliver(conclude(target, outcome.exit_code, outcome.incomplete))

    def finish_at_once(status: int | None) -> int:
        try:
            if status is None:
                process.flush()
                return finish(ending.Outcome(None, "the script was ended by SIGTERM"))
            return finish(ending.outcome_of(SystemExit(status)))
        except InputError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            raise

    root.start(target if module else display_path(target), **options)
    at_hard_exit = process.before_hard_exit(finish_at_once, is_forked=bool(options.get("quick")))
    with tracing.project_imports(os.getcwd()), at_hard_exit:
        try:
            run = _prepare(target, arguments, module)
            surroundings.shadowed = process.unload_shadowed()
            outcome = ending.execute(run)
        except BaseException:
            tracing.stop()
            with surroundings.ours():
                raise
    if os.getpid() != started_in:
        # A child of `os.fork` has reached the end of the script. The report is its parent's.
        tracing.stop()
        sys.exit(outcome.exit_code)
    process.flush()
    try:
        return finish(outcome)
    finally:
        tracing.let_go()

"""Start a quick run, which always happens in a scratch copy."""

from __future__ import annotations

from collections.abc import Callable

from caulk.core.errors import InputError
from caulk.judge.report import RunReport
from caulk.tracer.scratch.fork import NoScratchCopyError, in_scratch_copy

_IF_IT_FAILED = (
    "under --quick there is no network, some folders are read-only, and the training is short; "
    "if that is why it failed, run it without --quick"
)


def run_quickly(check: str, run: Callable[[Callable[[RunReport], int]], object]) -> RunReport:
    """`run` traces the user's code, and gives the report to its argument."""

    def work(answer: Callable[[RunReport], None]) -> None:
        def deliver(report: RunReport) -> int:
            answer(report)
            return 0

        run(deliver)

    try:
        report = in_scratch_copy(work)
    except NoScratchCopyError as error:
        raise InputError(
            f"--quick would write over your files here: {error.message}",
            f"run it without --quick; {error.hint}",
        ) from error
    if report is None:
        why = "the script's process ended without a report"
        return RunReport(check=check, is_quick=True, incomplete=why)
    return report.replace(notes=[*report.notes, _IF_IT_FAILED]) if report.exit_code else report

"""`%load_ext caulk`: trace the cells that follow, and show each leak under its score."""

from __future__ import annotations

import contextlib
import inspect
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from caulk.cli.run import command as run_command
from caulk.cli.tracing import settings_from
from caulk.core.config import load_config
from caulk.core.errors import InputError
from caulk.core.findings import Finding
from caulk.core.plaintext import finding_lines, printable, unstyled
from caulk.core.waivers import Waivers
from caulk.flow.session import RUN
from caulk.judge.report import RunReport
from caulk.tracer.conclusion import conclude
from caulk.tracer.launch import live

__all__: list[str] = []

_USAGE = "%caulk [-o] [--report FILE]..."
_loaded: list[_Extension] = []


def _usage_error(message: str) -> Exception:
    """IPython shows one of these in a line, without a traceback."""
    error: Exception = sys.modules["IPython.core.error"].UsageError(message)
    return error


def _parsed(arguments: list[str]) -> tuple[bool, list[str]]:
    """The arguments of `%caulk`: whether to return the report, and the files to write it to."""
    returns, names = False, []
    words = iter(arguments)
    for word in words:
        if word == "-o":
            returns = True
        elif word.partition("=")[0] == "--report":
            names.append(word.partition("=")[2] or next(words, ""))
        else:
            raise InputError(f"%caulk does not know {word!r}", hint=f"usage: {_USAGE}")
    if not all(names):
        raise InputError("--report needs a file name", hint=f"usage: {_USAGE}")
    return returns, names


def _say(texts: Iterable[str], *, is_alarm: bool = False) -> None:
    """Front ends show standard error in red, so only alarms go there."""
    if not (text := "\n".join(texts).rstrip()):
        return
    sys.stdout.flush()
    if is_alarm:
        print(text, file=sys.stderr, flush=True)
    else:
        sys.modules["IPython.display"].display({"text/plain": text}, raw=True)


def _reminder(known: Sequence[Finding]) -> Iterable[str]:
    """One line for the causes that other cells show, since silence would pass for a clean score."""
    if alarms := [each for each in known if each.severity != "note"]:
        verdict = "leaked" if any(each.severity == "error" for each in alarms) else "doubtful"
        causes = ", ".join(f"{each.rule} at {each.locations[0]}" for each in alarms)
        yield printable(f"caulk: also {verdict} ({causes})")


class _Extension:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.config = load_config()
        # Its defaults from the configuration, checked as the command checks them.
        self.options = options = run_command.make_context("run", [live.NAME]).params
        self.running: Any = None
        self.number: int = shell.execution_count
        """The `n` of the next `In [n]`. Versions of IPython differ in when they count up."""
        self.live: live.Live | None = None
        # Under `caulk run`, the notebook is being traced already.
        if not RUN.active:
            names = ("plugin", "no_store", "group", "time")
            settings = settings_from(**{name: options[name] for name in names}, strict=False)
            self.live = live.Live(shell, **settings)
            shell.events.register("pre_run_cell", self.before_cell)
            shell.events.register("post_run_cell", self.after_cell)
        shell.register_magic_function(self.caulk, "line", "caulk")

    def close(self) -> None:
        self.shell.magics_manager.magics["line"].pop("caulk", None)
        if self.live:
            self.shell.events.unregister("pre_run_cell", self.before_cell)
            self.shell.events.unregister("post_run_cell", self.after_cell)
            self.live.close()

    def waivers(self) -> Waivers:
        return Waivers({live.NAME: self.live.sources} if self.live else None)

    def settled(self, report: RunReport, waivers: Waivers) -> RunReport:
        report = self.config.apply(waivers.apply(report))
        return report.replace(fail_on=self.options["fail_on"])

    def deleted_cells(self) -> list[str]:
        """JupyterLab sends their ids along with the next cell that it runs."""
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            return list(map(str, self.shell.parent_header["metadata"]["deletedCells"]))
        return []

    def before_cell(self, info: Any) -> None:
        assert self.live is not None
        cell_id = getattr(info, "cell_id", None)
        if self.running is not None and not (cell_id or info.store_history):
            # A magic such as `%%capture` runs its body as a cell within the cell.
            return
        self.running = info
        self.live.forget(self.deleted_cells())
        self.live.begin(self.number, info.raw_cell, cell_id)

    def after_cell(self, result: Any) -> None:
        assert self.live is not None
        info, self.number = getattr(result, "info", None), self.shell.execution_count
        if self.running is None or (info is not None and info is not self.running):
            if info is not None and not info.raw_cell.strip():
                self.live.forget([getattr(info, "cell_id", None) or ""])
            return
        self.running = None
        try:
            self.tell(self.live.end(getattr(result, "result", None)))
        except Exception as error:
            RUN.fault(error, None)

    def tell(self, report: RunReport) -> None:
        """Show what is new under the cell that has just run."""
        assert self.live is not None
        number = self.live.number
        # Whether a waiver is needed shows only in the whole report.
        own = Waivers({live.NAME: {number: self.live.sources[number]}})
        faults = own.faults(RunReport(), [live.NAME])
        found = self.settled(report, self.waivers()).findings
        new = [each for each in found if self.live.is_news(each)]
        for is_alarm in (True, False):
            shown = (each for each in new if (each.severity != "note") == is_alarm)
            _say((f"{unstyled(finding_lines(each))}\n" for each in shown), is_alarm=is_alarm)
        known = [each for each in found if each not in new]
        _say([*_reminder(known), *(printable(f"note: {fault}") for fault in faults)])

    def caulk(self, line: str) -> RunReport | None:
        """Show caulk's report on the scores of this notebook.

        Usage: %caulk [-o] [--report FILE]...

        -o             Return the report instead: `report = %caulk -o`.
        --report FILE  Also write it, as .html, .json, .md or .sarif.
        -h, --help     Show this text.
        """
        from caulk.core.files import REPORT, OutputFile
        from caulk.render import format_of, render

        try:
            words = shlex.split(line, comments=True)
            if "--help" in words or "-h" in words:
                print(inspect.getdoc(self.caulk))
                return None
            returns, names = _parsed(words)
            files = [(format_of(n), OutputFile(n, REPORT)) for n in names]
            with live.looking():
                report, waivers = (
                    self.live.report() if self.live else conclude(live.NAME),
                    self.waivers(),
                )
            if self.live:
                standing = {None, *self.live.standing}
                faults = waivers.faults(report, [live.NAME])
                _say(
                    printable(f"note: {fault}")
                    for fault in faults
                    if fault.place.file != live.NAME or fault.place.cell in standing
                )
            report = self.settled(report, waivers)
            for format, file in files:
                file.write_text(render(report, format))
        except ValueError as error:
            raise _usage_error(str(error)) from None
        if returns:
            return report
        sys.modules["IPython.display"].display(report)
        return None


def load(shell: Any) -> None:
    import IPython.display  # noqa: F401

    try:
        _loaded.append(_Extension(shell))
    except InputError as error:
        raise _usage_error(str(error)) from None


def unload(shell: Any) -> None:
    while _loaded:
        _loaded.pop().close()

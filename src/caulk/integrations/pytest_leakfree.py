"""The part of the pytest plugin that is loaded only for tests marked `leakfree`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import Any

import pytest

from caulk import holdout
from caulk.core import declared
from caulk.core.config import load_config
from caulk.core.errors import InputError
from caulk.core.plaintext import plural, printable
from caulk.core.scripts import display_path
from caulk.core.waivers import Waivers
from caulk.holdout.ledger import NOTHING_MARKED
from caulk.holdout.marks import Mark
from caulk.project.accepted import Accepted
from caulk.render import github, markdown


class Guarded:
    """Keeps a guard open over a marked test and the setup of its fixtures."""

    def __init__(
        self,
        config: pytest.Config,
        marked: list[pytest.Item],
        shared: Mapping[object, holdout.Guard],
    ) -> None:
        self._shared = shared
        self._guard: Any = None
        self._report: Any = None
        self._tracer: Any = None
        self._waivers = Waivers()
        self._faults: dict[str, Any] = {}
        if config.getoption("--caulk"):
            from caulk.tracer.launch.under_pytest import Tests

            self._tracer = Tests(str(config.invocation_params.dir), _rewrite_asserts)
            self._fixtures = {name for item in marked for name in getattr(item, "fixturenames", ())}
            config.add_cleanup(self._tracer.close)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        # An unmarked test may be the first to ask for a fixture that a marked one shares.
        early = self._tracer and not self._tracer.running and fixturedef.scope != "function"
        if traced := early and fixturedef.argname in self._fixtures:
            self._tracer.resume()
        yield
        if traced:
            self._tracer.pause()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._report = None
        if item.get_closest_marker("leakfree"):
            if self._tracer:
                self._tracer.resume()
            self._guard = holdout.guard("record").__enter__()
        outcome = yield
        if outcome.excinfo:
            self._stop()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        try:
            report = self._close(item)
        except InputError as error:
            outcome.force_exception(pytest.fail.Exception(f"caulk: {error}", pytrace=False))
            return
        if report is None:
            return
        # A test that failed or was skipped on its own is not also "incomplete".
        self._report = report if report.errors or not outcome.excinfo else None
        if not outcome.excinfo and not report.ok:
            outcome.force_exception(pytest.fail.Exception(_failure(report), pytrace=False))
        elif outcome.excinfo and report.errors:
            item.add_report_section("call", "caulk", report.summary())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        # `--setup-only` runs no test between the two.
        self._stop()

    def _stop(self) -> Any:
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.__exit__(None)
            if self._tracer:
                self._tracer.pause()
        return guard

    def _close(self, item: pytest.Item) -> Any:
        if (guard := self._stop()) is None:
            return None
        ledger = (self._tracer.guard if self._tracer else guard).ledger
        for owner, earlier in self._shared.items():
            ledger.include(earlier.ledger, partial(_concerns_this_test, owner))
        report = self._tracer.report(item.nodeid) if self._tracer else guard.report
        if report.incomplete == NOTHING_MARKED:
            hint = ", or run pytest --caulk, which finds the split itself"
            report = report.replace(incomplete=NOTHING_MARKED + hint)
        config = load_config(item.config.rootpath)
        fail_on = config.table.get("fail-on", "error")
        if fail_on not in ("error", "warning", "never"):
            raise config.error(f"bad value for fail-on: {fail_on!r}")
        self._faults = self._faulty_waivers(item, report)
        report = config.apply(self._waivers.apply(report))
        if accepted := Accepted.configured(config, item.config.invocation_params.dir):
            report = accepted.apply(report)
        return report.replace(fail_on=fail_on)

    def _faulty_waivers(self, item: pytest.Item, report: Any) -> dict[str, Any]:
        """Code outside the test serves other tests too, which may need the waivers there."""
        file, own = display_path(item.path), range(0)
        with contextlib.suppress(AttributeError, OSError, TypeError):
            function = inspect.unwrap(item.function)  # type: ignore[attr-defined]
            lines, first = inspect.getsourcelines(function)
            file, own = display_path(inspect.getfile(function)), range(first, first + len(lines))
        faults = list(self._waivers.faults(report, [display_path(item.path), file]))
        stale = (each for each in faults if each.is_stale and each.place.file == file)
        return {
            "function": f"{file}:{own.start}",
            "stale": [str(each) for each in stale if each.place.line in own],
            "others": [str(each) for each in faults if not each.is_stale],
        }

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        result = (yield).get_result()
        if call.when != "call" or self._report is None:
            return
        # Plain data, because xdist sends it to another process.
        result.caulk, result.caulk_waivers = self._report.to_dict(), self._faults
        if github.in_job() and not result.skipped:
            result.caulk_github = {
                "annotations": github.annotate(self._report, item.config.invocation_params.dir),
                "summary": markdown.render(self._report, item.nodeid),
            }


def _concerns_this_test(owner: object, marks: Sequence[Mark]) -> bool:
    """Whether what a module or a shared fixture did to these marks counts against this test."""
    reach = declared.in_reach or set()
    if not marks:
        return owner in reach
    # A helper module runs once, for whichever test module imports it first.
    return any(reach & m.owners and (owner in reach or owner == m.maker) for m in marks)


def _rewrite_asserts(tree: Any, source: bytes, module: Any) -> None:
    """Keep pytest's explanations of failed assertions in a module that is compiled again."""
    if "@pytest_ar" in vars(module):
        vars(module)["@pytest_ar"].rewrite_asserts(tree, source, module.__file__)


def _failure(report: Any) -> str:
    summary: str = report.summary()
    if report.errors:
        return summary
    # pytest's short summary shows the first line alone, so the verdict moves there.
    details, _, verdict = summary.rpartition("\n")
    return f"{verdict}\n\n{details}".rstrip()


def summarise(tests: list[Any], terminalreporter: Any) -> None:
    """List what the marked tests waived or could not check, which their passing does not show."""
    tests.sort(key=lambda test: test.nodeid)
    write = terminalreporter.write_line
    terminalreporter.section("caulk")
    for line in dict.fromkeys(line for test in tests for line in _gaps(test.caulk)):
        write(printable(line))
    for fault in _waiver_notes([test.caulk_waivers for test in tests]):
        write(printable(f"note: {fault}"))
    statuses = [test.caulk["status"] for test in tests]
    counts = ", ".join(f"{statuses.count(s)} {s}" for s in sorted(set(statuses), reverse=True))
    write(f"{plural(len(tests), 'leakfree test')}: {counts}")
    published = [test.caulk_github for test in tests if hasattr(test, "caulk_github")]
    if published:
        failed = github.add_to_summary("\n".join(each["summary"] for each in published))
        commands = (command for each in published for command in each["annotations"])
        for command in dict.fromkeys(filter(None, (*commands, failed))):
            write(command)


def _waiver_notes(tests: list[dict[str, Any]]) -> list[str]:
    """A waiver is stale only if no run of its test function needed it, whatever the parameters."""
    stale: dict[str, list[str]] = {}
    for test in tests:
        earlier = stale.get(test["function"], test["stale"])
        stale[test["function"]] = [fault for fault in earlier if fault in test["stale"]]
    groups = [*(test["others"] for test in tests), *stale.values()]
    return list(dict.fromkeys(fault for group in groups for fault in group))


def _gaps(report: dict[str, Any]) -> Generator[str, None, None]:
    def at(location: dict[str, Any] | None) -> str:
        return f" at {location['file']}:{location['line']}" if location else ""

    for waiver in report["waived"]:
        yield f"waived{at(waiver['location'])}: {waiver['reason'] or 'no reason given'}"
    for skipped in report["skipped"]:
        yield f"skipped {skipped['check']}: {skipped['reason']}"
    for finding in report["findings"] if report["ok"] else ():
        place = at(next(iter(finding["locations"]), None))
        yield f"{finding['severity']}[{finding['rule']}]{place}: {finding['message']}"

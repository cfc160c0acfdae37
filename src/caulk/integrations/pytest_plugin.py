"""`@pytest.mark.leakfree` and `pytest --caulk`.

pytest loads this in every run, so until a marked test is collected it only notes which test or
fixture is running. The rest is in `pytest_leakfree`.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import pytest

from caulk.core import declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MARKER = "leakfree"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("caulk").addoption(
        "--caulk",
        action="store_true",
        help="Also trace the project's code in tests marked leakfree, so that they need no taint.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if getattr(early_config.known_args_namespace, "caulk", False):
        import contextlib

        from caulk.tracer.launch.tracing import project_imports

        # Before conftest files import the project. It stands behind pytest's own import hook.
        imports = contextlib.ExitStack()
        imports.enter_context(project_imports(str(early_config.invocation_params.dir)))
        early_config.add_cleanup(imports.close)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{_MARKER}: fail the test if held-out data steers a fit or a choice (caulk)"
    )
    config.pluginmanager.register(_Owners(), "caulk-owners")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    # Under xdist this process has collected nothing, and knows the tests by their reports alone.
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if tests := [report for report in reports if getattr(report, "caulk", None)]:
        from caulk.integrations.pytest_leakfree import summarise

        summarise(tests, terminalreporter)


class _Owners:
    """Says who makes each mark, so that matching by content never carries over to another test."""

    def __init__(self) -> None:
        self._outer = declared.owner, declared.in_reach
        self._test: object = None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        declared.owner = collector.path if isinstance(collector, pytest.Module) else None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if marked := [item for item in session.items if item.get_closest_marker(_MARKER)]:
            from caulk.integrations.pytest_leakfree import Guarded

            session.config.pluginmanager.register(Guarded(session.config, marked))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        declared.owner = self._test = object()
        fixtures = getattr(item, "fixturenames", ())
        declared.in_reach = {self._test, None, item.path, *fixtures}

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        declared.owner = self._test if fixturedef.scope == "function" else fixturedef.argname
        if declared.in_reach is not None:
            declared.in_reach.add(declared.owner)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        declared.owner = self._test

    def pytest_unconfigure(self) -> None:
        declared.owner, declared.in_reach = self._outer

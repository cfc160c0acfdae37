"""`@pytest.mark.leakfree` and `pytest --caulk`.

pytest loads this in every run, so until `caulk.holdout` is imported or a marked test is collected,
it only notes which test or fixture is running. The rest is in `pytest_leakfree`.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
import sys

import pytest

from caulk.core import declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Sequence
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
    _start(early_config)
    if getattr(early_config.known_args_namespace, "caulk", False):
        from caulk.tracer.launch.tracing import project_imports

        # Before conftest files import the project. It stands behind pytest's own import hook.
        imports = contextlib.ExitStack()
        imports.enter_context(project_imports(str(early_config.invocation_params.dir)))
        early_config.add_cleanup(imports.close)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{_MARKER}: fail the test if held-out data is used in a fit or a choice (caulk)"
    )
    _start(config)


def _start(config: pytest.Config) -> None:
    # A plugin that a conftest file names is loaded too late for the first hook.
    if not config.pluginmanager.has_plugin("caulk-owners"):
        config.pluginmanager.register(_Owners(config), "caulk-owners")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    # Under xdist this process has collected nothing, and knows the tests by their reports alone.
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if tests := [report for report in reports if getattr(report, "caulk", None)]:
        from caulk.integrations.pytest_leakfree import summarise

        summarise(tests, terminalreporter)


class _Owners:
    """Says who makes each mark, so that matching by content never carries over to another test.

    An owner is a test, one setup of a wider fixture, a test module's path, or `None` for conftest
    files. What the last three do is guarded, for each marked test that turns out to share it.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._outer = declared.owner, declared.is_shared, declared.in_reach, declared.on_import
        self._module: object = None
        self._fixtures: dict[Any, object] = {}
        self._guards: dict[object, Any] = {}
        self._open: Any = None
        self._may_matter = True
        config.add_cleanup(self._end)
        declared.in_reach, declared.on_import = {None}, self._guard_the_owner
        self._hand_to(None, is_shared=True)

    def _end(self) -> None:
        self._hand_to(None, is_shared=False)
        declared.owner, declared.is_shared, declared.in_reach, declared.on_import = self._outer

    def _hand_to(self, owner: object, *, is_shared: bool) -> None:
        declared.owner, declared.is_shared = owner, is_shared
        self._guard_the_owner()

    def _guard_the_owner(self) -> None:
        guard, kind = None, getattr(sys.modules.get("caulk.holdout"), "Guard", None)
        if kind and declared.is_shared and self._may_matter:
            guard = self._guards.setdefault(declared.owner, kind("record"))
        if guard is not self._open:
            # The next opens before the last closes, which spares patching the libraries again.
            last, self._open = self._open, guard and guard.__enter__()
            if last:
                last.__exit__(None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if isinstance(collector, pytest.Module):
            declared.in_reach = {None, collector.path}
            self._hand_to(collector.path, is_shared=True)
            # The module may fit something before it imports the guard.
            with contextlib.suppress(OSError):
                if _MARKER.encode() in collector.path.read_bytes():
                    import caulk.holdout  # noqa: F401
        yield
        declared.in_reach = {None}
        self._hand_to(None, is_shared=True)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        marked = [item for item in session.items if item.get_closest_marker(_MARKER)]
        self._may_matter = bool(marked)
        self._hand_to(None, is_shared=False)
        if marked:
            from caulk.integrations.pytest_leakfree import Guarded

            session.config.pluginmanager.register(Guarded(session.config, marked, self._guards))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        declared.owner, self._module = object(), item.path
        declared.in_reach = {declared.owner, None, item.path}
        declared.in_reach |= self._owners_of(getattr(item, "fixturenames", ()))

    def _owners_of(self, names: Sequence[str]) -> set[object]:
        return {owner for fixture, owner in self._fixtures.items() if fixture.argname in names}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        outer, was_shared, reach = declared.owner, declared.is_shared, declared.in_reach or set()
        owner = self._fixtures[fixturedef] = object()
        # What else the test that happens to come first has marked is nothing to this fixture.
        declared.in_reach = {owner, None} | self._owners_of(self._needs(fixturedef))
        file = getattr(fixturedef.func, "__globals__", {}).get("__file__")
        if fixturedef.scope in ("class", "module") or file == str(self._module):
            declared.in_reach.add(self._module)
        self._hand_to(owner, is_shared=True)
        yield
        declared.in_reach |= reach
        self._hand_to(outer, is_shared=was_shared)

    def _needs(self, fixturedef: Any) -> list[str]:
        """The names of the fixtures that it builds on, at any remove."""
        names = list(fixturedef.argnames)
        for name in names:
            below = (n for each in self._fixtures if each.argname == name for n in each.argnames)
            names += set(below).difference(names)
        return names

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        # The next parameter's instance is set up within a test that had this one in reach.
        if (owner := self._fixtures.pop(fixturedef, None)) is not None:
            self._guards.pop(owner, None)
            declared.in_reach = (declared.in_reach or set()) - {owner}

"""Turn the tracer on and off."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from caulk.flow import files, table
from caulk.flow.calls import CallTable
from caulk.flow.kinds import is_a, is_users_class
from caulk.flow.session import RUN, StopRun
from caulk.lineage.sites import HOOKED, SITES
from caulk.lineage.values import Score
from caulk.tracer import declared
from caulk.tracer.conclusion import is_certain_leak
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK, SPARE
from caulk.tracer.launch import dynamic, shipping
from caulk.tracer.launch.importer import ProjectFinder

# These cover libraries under other names than their own, so no call would load them.
_ALWAYS = ("caulk.libraries.shared.standard", "caulk.libraries.shared.outputs")
_CACHING = ("caulk.tracer.", "caulk.libraries.", "caulk.flow.", "caulk.lineage.", "caulk.judge.")
_CACHED_FUNCTION: Any = type(functools.cache(len))


def _stop_at_certain_leak(score: Score) -> None:
    if is_certain_leak(score):
        raise StopRun


def _offer_hooks() -> None:
    """For code whose globals were cleared, as by `%reset`, or filled from a saved session."""
    vars(builtins).update({HOOK: HOOKS, SPARE: HOOKS})


def _watch_files() -> None:
    """Once, since an audit hook cannot be removed."""
    if not RUN.has_audit_hook:
        RUN.has_audit_hook = True
        sys.addaudithook(files.audit)


def start(*, strict: bool = False, **options: Any) -> None:
    for module in _ALWAYS:
        importlib.import_module(module)
    table.clear()
    RUN.configure(on_show=_stop_at_certain_leak if strict else None, **options)
    HOOKED[:] = [True] * len(HOOKED)
    _offer_hooks()
    declared.attach()
    shipping.patch()
    dynamic.patch(os.getcwd())
    _watch_files()
    RUN.started, RUN.active = time.time_ns(), True


def stop() -> None:
    RUN.go_inert()
    while RUN.undo:
        RUN.undo.pop()()


def let_go() -> None:
    """Drop every reference to the user's objects and classes.

    One that outlived the run would keep the script's globals alive as Python shuts down, and
    then no finalizer would run and no open file would be flushed.
    """
    table.clear()
    RUN.configure()
    RUN.link = None
    RUN.thread.stack.clear()
    for site in SITES:
        site.route = None
        site.frame.current.clear()
        getattr(site.frame, "latest", {}).clear()
    for name, module in list(sys.modules.items()):
        for value in list(vars(module).values()) if name.startswith(_CACHING) else ():
            if type(value) is _CACHED_FUNCTION:
                value.cache_clear()
            elif type(value) is CallTable:
                value._found.clear()
            elif is_a(value, dict):
                for key in [key for key in value if is_a(key, type) and is_users_class(key)]:
                    del value[key]


@contextlib.contextmanager
def project_imports(start_folder: str) -> Iterator[None]:
    """Instrument the user's own modules as they are imported."""
    _offer_hooks()
    finder = ProjectFinder(start_folder)
    names = [getattr(each, "__name__", "") for each in sys.meta_path]
    sys.meta_path.insert(names.index("PathFinder") if "PathFinder" in names else 0, finder)
    try:
        yield
    finally:
        # A live notebook gets here as Python shuts down, when the list has become `None`.
        with contextlib.suppress(ValueError, AttributeError):
            sys.meta_path.remove(finder)

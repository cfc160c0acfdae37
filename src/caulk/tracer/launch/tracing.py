"""Turn the tracer on and off."""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import importlib
import io
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from caulk.core import audit
from caulk.core.run_settings import Settings
from caulk.flow import files, frameworks, table
from caulk.flow.calls import CallTable
from caulk.flow.kinds import is_a, is_users_class
from caulk.flow.session import RUN, StopRun
from caulk.lineage.sites import HOOKED, SITES
from caulk.lineage.values import Score
from caulk.tracer import declared
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK, SPARE
from caulk.tracer.launch import dynamic, importer, shipping
from caulk.tracer.launch.finder import ProjectFinder

# These cover libraries under other names than their own, so no call would load them.
_ALWAYS = [
    f"caulk.libraries.shared.{name}"
    for name in ("standard", "iterators", "outputs", "texts", "workers")
]
_CACHING = ("caulk.tracer.", "caulk.libraries.", "caulk.flow.", "caulk.lineage.", "caulk.judge.")
_STREAMS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_CACHED_FUNCTION: Any = type(functools.cache(len))


def _stop_at_certain_leak(score: Score) -> None:
    from caulk.tracer.conclusion import is_certain_leak

    if is_certain_leak(score):
        raise StopRun


def _offer_hooks() -> None:
    """For code whose globals were cleared, as by `%reset`, or filled from a saved session."""
    vars(builtins).update({HOOK: HOOKS, SPARE: HOOKS})


def begin(settings: Settings, wake: Callable[[], None], *, is_child: bool = False) -> None:
    """Start to trace this process, as one of a run. `wake` does the same for its workers."""
    for module in _ALWAYS:
        importlib.import_module(module)
    table.clear()
    RUN.join(settings, _stop_at_certain_leak if settings.strict else None)
    RUN.is_child, HOOKED[:] = is_child, [True] * len(HOOKED)
    _offer_hooks()
    if settings.quick:
        importlib.import_module("caulk.tracer.quick.hooks").install()
    if settings.fix:
        importlib.import_module("caulk.tracer.replay").install()
    declared.attach()
    shipping.patch()
    dynamic.patch(settings.folder)
    audit.listen({**files.LISTENERS, "open": frameworks.opened})
    _hand_in_at_hard_exit()
    RUN.wake, RUN.active = wake, True


def _hand_in_at_hard_exit() -> None:
    """That is how a forked worker ends."""
    leave = os._exit

    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        if RUN.is_child and RUN.active:
            stop()
        leave(status)

    os._exit = _exit
    RUN.undo.append(lambda: setattr(os, "_exit", leave))


def _is_unpublished(stream: Any) -> bool:
    with contextlib.suppress(ValueError):
        written = RUN.written.get(files.key_of(stream) or "")
        return written is not None and written.stamp is None
    return False


def _flush_files() -> None:
    """Python would do so only after we had looked at them."""
    if any(written.stamp is None for written in RUN.written.values()):
        objects = gc.get_objects()
        streams = [*itertools.compress(objects, map(_STREAMS.__contains__, map(type, objects)))]
        # A fork's copies of its parent's files are not ours to flush.
        streams = [each for each in streams if _is_unpublished(each)]
        for stream in streams:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()


def _close_connections() -> None:
    for holder in (entry.holder for entry in RUN.connections):
        with contextlib.suppress(Exception):
            connection: Any = holder() if type(holder) is weakref.ref else holder
            connection.close()


def stop(*, is_exit: bool = False) -> None:
    if RUN.undo and RUN.exchange:
        with RUN.looking():
            _flush_files()
            if is_exit:
                _close_connections()
            files.publish()
            if RUN.is_child:
                RUN.exchange.hand_in(is_last=True)
            else:
                RUN.exchange.finish()
    RUN.go_inert()
    audit.listen({})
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
    finder = ProjectFinder(functools.partial(importer.instrument, start_folder))
    finder.install()
    try:
        yield
    finally:
        # A live notebook gets here as Python shuts down, when the list has become `None`.
        with contextlib.suppress(ValueError, AttributeError):
            sys.meta_path.remove(finder)

"""The state of the one trace that a process can have."""

from __future__ import annotations

import os
import sys
import threading
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from caulk.lineage.ledger import Ledger
from caulk.lineage.sites import HOOKED, LAST_RESULTS, Place, Site, Unit

if TYPE_CHECKING:
    from caulk.flow.operation import Op
    from caulk.lineage.scores import Score


class StopRun(BaseException):
    """Ends the script under `--strict`. A script's `except Exception` does not catch it."""


def _is_from_signal(error: BaseException) -> bool:
    """The script's signal handler raised it, as for a timeout, and just happened to meet a hook."""
    signal, entry = sys.modules.get("_signal"), error.__traceback__
    if signal is None or isinstance(error, RecursionError):
        return False
    handlers = map(signal.getsignal, signal.valid_signals())
    plain = (types.FunctionType, types.MethodType)
    codes = {id(each.__code__) for each in handlers if type(each) in plain}
    while entry is not None and id(entry.tb_frame.f_code) not in codes:
        entry = entry.tb_next
    return entry is not None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[Op] = []
        self.busy = False
        """A hook is at work, so any of the user's code that it sets off must run plain."""


class Run:
    def __init__(self) -> None:
        self.active = False
        self.thread = _Thread()
        self.files: set[str] = set()
        """The files that were compiled with hooks."""
        self.plain: dict[tuple[str, str, int], list[types.CodeType]] = {}
        self.units: dict[str, Unit] = {}
        """How reports name each of those files."""
        self.link: Any = None
        """The latest link with the holdout guard."""
        self.cooled: list[Site] = []
        self.touches = 0
        """Counts the operations that met lineage."""
        self.events = 0
        """Counts fits and predictions: a loop that makes them is worth its hooks."""
        self.undo: list[Callable[[], None]] = []
        self.configure()

    def configure(
        self,
        *,
        keep_parallel: bool = False,
        group: tuple[str, ...] = (),
        time: str | None = None,
        debug: bool = False,
        on_show: Callable[[Score], None] | None = None,
    ) -> None:
        self.ledger = Ledger()
        self.saved: dict[Any, Any] = {}
        """What the run wrote to, or loaded from, each file."""
        self.keep_parallel = keep_parallel
        self.group = group
        self.time = time
        self.debug = debug
        self.on_show = on_show
        LAST_RESULTS.clear()

    def touch(self) -> None:
        self.touches += 1
        if self.cooled:
            for site in self.cooled:
                HOOKED[site.index] = not site.exhausted
            self.cooled.clear()

    def stack(self) -> list[Op]:
        """This thread's pending operations, less those that an exception has ended."""
        stack = self.thread.stack
        while stack and stack[-1].pending() is None:
            stack.pop().close()
        return stack

    def place(self, site: Site) -> Place:
        stack = self.thread.stack
        callers: tuple[Site, ...] = ()
        for op in stack[:-5:-1]:
            if op.pending() is not None:
                callers += (op.site,)
        if callers != site.place.callers:
            site.place = Place(site, callers)
        return site.place

    def fault(self, error: BaseException, where: object) -> None:
        """Note an error of our own. The script carries on."""
        if _is_from_signal(error):
            raise error
        if not isinstance(error, RecursionError):
            self.ledger.gap("tracer fault", f"{where}: {type(error).__name__}: {error}"[:300])
        if self.debug and sys.__stderr__ and not isinstance(error, RecursionError):
            import traceback

            traceback.print_exception(error, file=sys.__stderr__)

    def go_inert(self) -> None:
        self.active = False
        HOOKED[:] = [False] * len(HOOKED)


RUN = Run()

if hasattr(os, "register_at_fork"):
    # A forked worker returns no lineage, so it may as well run at full speed.
    os.register_at_fork(after_in_child=RUN.go_inert)

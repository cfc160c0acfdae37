"""The state of the one trace that a process can have."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from caulk.core.run_settings import Settings
from caulk.lineage.clock import clock
from caulk.lineage.decisions import Decision
from caulk.lineage.exchange import Exchange
from caulk.lineage.influences import NOTHING, Learned, Unknown
from caulk.lineage.ledger import FileNote, Ledger
from caulk.lineage.sites import HOOKED, NOWHERE, Place, Site, Unit
from caulk.lineage.values import Lineage, Score, Snapshot
from caulk.record.rows import RowSet
from caulk.record.schema import Reason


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
        self.stack: list[Any] = []
        """The operations that are pending. Their class is built on this module."""
        self.handed: tuple[int, Lineage | None] = 0, None
        """The id of what a function last returned or yielded, and its lineage."""
        self.picked: tuple[int, Lineage | None] = 0, None
        """The id of the last dict that was looked up by a cell of a row, and that cell."""
        self.met: dict[int, set[int]] | None = None
        """In a loop, the single rows that each row has been compared with or added to."""
        self.plain_loop: tuple[Site, int, types.CodeType] | None = None
        """An evaluation loop that goes on untraced, with the id and the code of its frame."""
        self.busy = False
        """A hook is at work, so any of the user's code that it sets off must run plain."""


class Written(NamedTuple):
    """A file that this process wrote, or has a note on."""

    note: FileNote
    stamp: tuple[object, ...] | None = None
    """How it was when we published the note, or found it. Until then we may still be writing."""


class Pace:
    """How long a loop or function has run without showing anything new."""

    passes = idle_passes = 0
    last_touch = last_event = last_novelty = -1
    steady = exhausted = False
    cell_passes = rows_reached = 0
    counting_passes = 0
    """All the passes that it has made after a prediction, and before the next training."""
    adds_up = False
    """Within one of its runs it has fitted, predicted, scored or summed over rows."""
    has_run_plain = False
    """It has gone on untraced, with rows within its reach."""
    by_row = False
    """It runs plain whenever it is given nothing but single rows."""
    learns = False
    """For an unknown call on single rows: it has been seen to change its object."""


class Run:
    def __init__(self) -> None:
        self.active = self.is_inert = self.forks_for_the_user = False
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
        self.fits = 0
        """Counts fits and steps of training."""
        self.events = 0
        """Counts fits and predictions: a loop that makes them is worth its hooks."""
        self.wake: Callable[[], object] = bool
        """Sent ahead of any work for another process, to start the trace there."""
        self.undo: list[Callable[[], None]] = []
        self.configure()

    def configure(
        self,
        *,
        group: tuple[str, ...] = (),
        time: str | None = None,
        debug: bool = False,
        on_show: Callable[[Score], None] | None = None,
    ) -> None:
        self.ledger = Ledger()
        self.saved: dict[Any, Any] = {}
        """What the run has loaded, or has turned into bytes or text."""
        self.labels: set[object] = set()
        """The columns that any model has had for its labels, and their names."""
        self.has_meetings = self.has_read_files = self.has_long_lists = False
        self.predictions: collections.deque[tuple[int, Lineage]] = collections.deque(maxlen=100_000)
        """What networks, or any model for a single row, have predicted since the last training."""
        self.written: dict[str, Written] = {}
        self.rows_in_files: dict[str, RowSet] = {}
        """What each file is known to hold, should unknown code read it."""
        self.connections: list[Any] = []
        """The entries of connections to databases in files, which change as those close."""
        self.sought: set[object] = set()
        """The stamps of the files for which a note has been sought."""
        self.exchange: Exchange | None = None
        self.folder = "."
        """Where the run began."""
        self.is_child = False
        """Another process writes the report."""
        self.is_quick = False
        """Training loops are cut short."""
        self.fix = ""
        """Under `caulk fix`, the folder with this run's instructions."""
        self.on_call: Callable[[Any], None] | None = None
        """Sees each call before it runs, and may change it."""
        self.only_tasks = False
        """A worker that is traced only while it works for the user's own code."""
        self.texts: dict[str, tuple[Snapshot, Learned]] = {}
        """Values that were turned into JSON or the like, by a hash of their content."""
        self.scores_read: dict[int, Score] = {}
        """Those in the files whose notes have been looked at."""
        self.taken: dict[str, Any] = {}
        """What each framework has taken from the user's functions. `frameworks` keeps this."""
        self.given: Learned = NOTHING
        """What decided the arguments with which another process started this one."""
        self.handed_on: Learned = NOTHING
        """The same for the processes that this one starts."""
        self.started = 0
        """When the trace began, on the clock of the files."""
        self.last_script = ""
        """The Python file that was opened last."""
        self.group = group
        self.time = time
        self.debug = debug
        self.on_show = on_show
        self.decisions: dict[Site, Decision] = {}
        """The one that each branch on a score continues."""
        self.paces: dict[Site, Pace] = collections.defaultdict(Pace)

    def join(self, settings: Settings, on_show: Callable[[Score], None] | None = None) -> None:
        self.configure(
            group=tuple(settings.group), time=settings.time, debug=settings.debug, on_show=on_show
        )
        self.exchange = Exchange(self.ledger, settings)
        self.folder, self.started = settings.folder, settings.started
        self.is_quick, self.fix = settings.quick, settings.fix

    def touch(self) -> None:
        self.touches += 1
        if self.cooled:
            for site in self.cooled:
                HOOKED[site.index] = not self.paces[site].exhausted
            self.cooled.clear()

    def predicted(self, lineage: Lineage) -> None:
        self.predictions.append((clock(), lineage))

    def stack(self) -> list[Any]:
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

    @contextlib.contextmanager
    def looking(self, site: Site | None = None) -> Iterator[None]:
        """For our own work. The user's code that it sets off runs plain, and no error escapes."""
        was_busy, self.thread.busy = self.thread.busy, True
        try:
            yield
        except Exception as error:
            self.fault(error, site)
        finally:
            self.thread.busy = was_busy

    def lose(self, site: Site, what: str, reason: Reason) -> None:
        """We missed something, and cannot tell what it touched: no later score can be judged."""
        self.ledger.lose(Unknown(Place(site), what, None, reason))

    def fault(self, error: BaseException, site: Site | None, *, contained: bool = False) -> None:
        """Note an error of our own. It is `contained` if the caller marks all that it touched."""
        if _is_from_signal(error):
            raise error
        site = site or next((op.site for op in self.thread.stack[-1:]), NOWHERE)
        if isinstance(error, RecursionError):
            self.lose(site, "calls or code nested too deeply", Reason.LIMIT)
        else:
            self.ledger.faults[f"{site}: {type(error).__name__}: {error}"[:300]] = None
            if not contained:
                self.lose(site, "an error in caulk", Reason.FAULT)
        if self.debug and sys.__stderr__ and not isinstance(error, RecursionError):
            import traceback

            traceback.print_exception(error, file=sys.__stderr__)

    def go_inert(self) -> None:
        self.active, self.is_inert = False, True
        HOOKED[:] = [False] * len(HOOKED)


RUN = Run()

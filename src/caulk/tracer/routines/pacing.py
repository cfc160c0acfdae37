"""When to watch a pass of a training loop, and when to let passes run without lineage."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from caulk.core import declared
from caulk.tracer.flow.session import S
from caulk.tracer.instrument.hooks import HOOKS, Hooks
from caulk.tracer.model.influences import clock
from caulk.tracer.model.rows import Rows, RowSet
from caulk.tracer.model.sites import Place, Site
from caulk.tracer.routines.rehearsal import Draw, Rehearsal
from caulk.tracer.routines.stretch import Stretch

WARM_UP = 16
"""Steps that are traced before any is watched. A run as short as that is cheap anyway."""
_LONGEST_WAIT = 256
_MOST_TRIES = 3


class _Habit(NamedTuple):
    """What two passes must share to be alike."""

    sites: set[int]
    arms: set[tuple[int, int]]
    rows: RowSet | None
    """The rows trained on, where they are the same ones in every pass."""


class _Thread(threading.local):
    is_watching = False
    rehearsal: Rehearsal | None = None
    stretch: Stretch | None = None


THREAD = _Thread()


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """An error of ours becomes a gap in the report, and every later pass is traced."""
    was_busy, S.thread.busy = S.thread.busy, True
    try:
        yield
    except Exception as error:
        PACE.wait = float("inf")
        PACE.trace()
        S.fault(error, "a repeated training step")
    finally:
        S.thread.busy = was_busy


class Pace:
    """Only the thread that took the step is watched or left idle. The others are traced."""

    watching: type[Hooks]
    idle: type[Hooks]
    """The one global takes on these classes in turn, so that its usual hooks need no test."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.trace()
        self.wait: float = WARM_UP
        self.since = 0
        """When the step was taken that began the watch."""
        self._penalty = self._tries = 0
        self._known: dict[Site, _Habit] = {}
        self._last: _Habit | None = None

    def stepped(self, weights: Any, rows: Rows, place: Place) -> None:
        if THREAD.rehearsal is not None:
            THREAD.rehearsal.steps.append((weights, rows, place))
        elif self.wait > 0:
            self.wait -= 1
        elif type(HOOKS) is Hooks and not (declared.tracer and declared.tracer.in_use):
            self.since, self._tries, self._last = clock(), 0, None
            THREAD.is_watching, HOOKS.__class__ = True, self.watching

    def is_idle(self) -> bool:
        return THREAD.stretch is not None

    def trace(self) -> None:
        """Go back to tracing everything."""
        stretch = THREAD.stretch
        if stretch is not None or THREAD.is_watching:
            THREAD.is_watching, THREAD.rehearsal, THREAD.stretch = False, None, None
            HOOKS.__class__, S.on_store = Hooks, None
        if stretch is not None:
            with guarded():
                stretch.end()

    def give_up(self) -> None:
        self.wait = self._penalty = min(2 * self._penalty + 4, _LONGEST_WAIT)
        self.trace()

    def passing(self, loop: Site) -> None:
        """A pass of the watched loop begins."""
        if (done := THREAD.rehearsal) is not None:
            trained = done.trained()
            if trained is None:
                return self.give_up()
            drawn = RowSet.union(d.taken.set for d in done.draws if d.taken.set.within(trained))
            habit = _Habit(done.sites, done.arms, None if drawn == trained else trained)
            if habit in (self._last, self._known.get(loop)):
                self._known[loop], self._penalty = habit, 0
                THREAD.is_watching, THREAD.rehearsal, S.on_store = False, None, None
                THREAD.stretch, HOOKS.__class__ = Stretch(done, trained), self.idle
                return None
            self._last, self._tries = habit, self._tries + 1
            if self._tries >= _MOST_TRIES:
                return self.give_up()
        THREAD.rehearsal = Rehearsal(loop)
        S.on_store = THREAD.rehearsal.stored
        return None

    def skips(self, source: Hashable, key: Any, tag: Callable[[], None] | None = None) -> bool:
        """A batch is drawn. If it is to go without lineage, `tag` would give it that later."""
        stretch = THREAD.stretch
        if stretch is None:
            return False
        if stretch.left <= 0 or source not in stretch.sources:
            # Here and not at the top of the loop, where the batch would be untraced already.
            self.trace()
            return False
        stretch.note(source, key)
        if tag is not None:
            stretch.untagged[source] = tag
        return True

    def delivered(self, draws: list[Draw] | None) -> None:
        """A loader's last two batches, or `None` if its samples still have to be traced."""
        if (rehearsal := THREAD.rehearsal) is not None:
            rehearsal.is_plain &= draws is not None
            rehearsal.draws += draws or ()


PACE = Pace()

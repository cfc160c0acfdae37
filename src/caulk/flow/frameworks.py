"""Frameworks that nothing describes, which call the user's functions and move data between them.

What one takes from a function may come back as a copy, or in a file, and must not pass for a new
source. A copy is known by its content. Anything else that it hands over is lost.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.core.user_code import installed_package
from caulk.flow import containers, files, sources, twins
from caulk.flow.kinds import is_a, is_data, is_number, kind_of, shape_of
from caulk.flow.operation import HANDLERS, Held
from caulk.flow.session import RUN
from caulk.flow.table import is_empty, lookup, put
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import NOTHING, Learned, Unknown, merged
from caulk.lineage.sites import NOWHERE, Place, Site
from caulk.lineage.values import PLAIN, Lineage, Snapshot, learning
from caulk.record.rows import RowSet
from caulk.record.schema import Reason
from caulk.record.store import digest

_RUNNERS = ("caulk", "_pytest", "IPython", "ipykernel")
_FILES = ""
"""Stands for whichever framework opened a file."""
_CODE = (".py", ".pyc", ".so")
_MOST_ITEMS = 64
_MOST_KEPT = 256
_MOST_IN_A_NOTE = 16
_TELLING = 9
"""A number with fewer digits may equal another by chance."""


class Taken:
    """What a framework has in its hands."""

    def __init__(self) -> None:
        self.known: dict[str, tuple[Snapshot, Learned]] = {}
        """By a hash of the content."""
        self.chosen: dict[object, Learned] = {}
        """The choices behind numbers and words that are too common to be known by their content."""
        self.influenced: Site | None = None
        """Where it was last given something that had learned from rows."""
        self.opened: list[str] = []
        """The files that were opened for writing, and may still wait for a function's result."""


@functools.lru_cache(maxsize=4096)
def _framework_of(file: str) -> str | None:
    name = package.name.removesuffix(".py") if (package := installed_package(file)) else None
    return None if name in HANDLERS.libraries or name in _RUNNERS else name


def _callers(frame: types.FrameType | None) -> Iterator[str | None]:
    """The framework of each frame, up to the user's code. Python's own frames do not count."""
    while frame is not None and frame.f_code.co_filename not in RUN.files:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in sys.stdlib_module_names:
            yield _framework_of(frame.f_code.co_filename)
        frame = frame.f_back


def _leaves(pairs: Iterable[Held], depth: int = 3) -> Iterator[Held]:
    for value, lineage in pairs:
        if depth and is_a(value, (tuple, list, dict)) and len(value) <= _MOST_ITEMS:
            yield from _leaves(containers.items_of(value, lineage), depth - 1)
        else:
            yield value, lineage


def _key(value: Any) -> str | None:
    """The same in any process."""
    from caulk.data.fingerprints import row_fingerprints

    if is_a(value, float):
        return text if len(text := repr(float(value))) > _TELLING else None
    if (kind := kind_of(value)) and is_data(value) and shape_of(value):
        with contextlib.suppress(TypeError, ValueError):
            keys = row_fingerprints(kind.content(value))
            distinct = len(set(keys[:1000].tolist()))
            # Two tables of zeros are not the same rows, and neither are two short lists of labels.
            if distinct > 1 and (len(keys) > _MOST_ITEMS or 2 * distinct > len(keys)):
                return digest(repr(shape_of(value)).encode() + keys.tobytes())
    return None


def _is_setting(value: Any) -> bool:
    return type(value) is str or is_number(value)


def returned(site: Site, value: Any, lineage: Lineage | None) -> None:
    """A function of the user's gives `value` to code that is not the user's."""
    framework = next(_callers(twins.users_frame().f_back), None)
    if framework is None:
        return
    for member, each in _leaves([(value, lineage)]):
        each = containers.gather(member, each, site)
        if each is None or is_empty(each):
            continue
        taken = RUN.taken.setdefault(framework, Taken())
        taken.influenced = site if each.learned else taken.influenced
        if each.axis >= 0 and (key := _key(member)):
            taken.known[key] = Snapshot(each.but(index=None), {}), NOTHING
            if len(taken.known) > _MOST_KEPT:
                del taken.known[next(iter(taken.known))]
        elif _is_setting(member) and (choices := decisions_in(each.learned)):
            taken.chosen[member] = choices
    if unfilled := RUN.taken.get(_FILES):
        stamps = filter(None, map(files.stamp, unfilled.opened))
        unfilled.opened = [each.path for each in stamps if not each.size]
        for path in unfilled.opened:
            _written(path)


def _doubt(site: Site, what: str) -> Learned:
    return {Unknown(Place(site), what, None, Reason.UNKNOWN_CODE): None}


def may_be_chosen(site: Site, frame: types.FrameType, value: Any) -> Lineage | None:
    """An argument equals a setting that the framework has taken, and may or may not be that one."""
    framework = next(_callers(frame.f_back), None)
    chosen = RUN.taken[framework].chosen if framework in RUN.taken else {}
    leaves = (each for each, _ in _leaves([(value, None)]) if _is_setting(each)) if chosen else ()
    rows = RowSet.union(choice.rows for each in leaves for choice in chosen.get(each, ()))
    what = f"a value from {framework}, perhaps a hyper-parameter that an earlier step tuned"
    return learning(sources.unknown_step(site, what, rows)) if rows else None


def handed_over(site: Site, frame: types.FrameType, values: Iterable[Any]) -> None:
    """The user's function in `frame` is being called with these."""
    framework = next(_callers(frame.f_back), None)
    held = [RUN.taken[name] for name in (framework, _FILES) if name in RUN.taken]
    if framework is None or not any(each.known or each.influenced for each in held):
        return
    for value, lineage in _leaves((each, lookup(each)) for each in values):
        if not is_empty(lineage):
            continue
        key = _key(value) or ""
        if known := next((each.known[key] for each in held if key in each.known), None):
            put(value, known[0].lineage)
        elif is_data(value) and shape_of(value) and any(each.influenced for each in held):
            lost = _doubt(site, f"data that {framework} handed over, perhaps from an earlier step")
            is_table = (kind := kind_of(value)) and kind.is_table
            put(
                value,
                sources.with_new_rows(value, PLAIN.plus(lost), site)
                if is_table
                else learning(lost),
            )


def opened(args: tuple[Any, ...]) -> None:
    """For Python's audit hook."""
    files.LISTENERS["open"](args)
    if RUN.thread.busy or not RUN.active or not is_a(args[0], (str, os.PathLike)):
        return
    with RUN.looking():
        op = next(iter(RUN.stack()[-1:]), None)
        is_described = op is not None and not (op.entered or op.given)
        if is_described or str(args[0]).endswith(_CODE) or not any(_callers(sys._getframe())):
            return
        path = files.key_of(args[0]) or ""
        if args[2] & (os.O_WRONLY | os.O_RDWR):
            # An unknown call accounts for what it writes, until it runs the user's functions.
            if op is None or op.entered:
                _written(path)
            opened = RUN.taken.setdefault(_FILES, Taken()).opened
            opened[:] = [*opened[-_MOST_ITEMS:], path]
        elif (note := files.note_of(path)) or files.is_changed_unseen(path):
            if note is None or note.learned or note.texts:
                taken = RUN.taken.setdefault(_FILES, Taken())
                taken.known |= note.texts if note else {}
                taken.influenced = NOWHERE if note is None or note.learned else taken.influenced


def _written(path: str) -> None:
    learned = NOTHING
    known: dict[str, tuple[Snapshot, Learned]] = {}
    for framework, taken in RUN.taken.items():
        if taken.influenced:
            what = f"{files.name_of(path)}, which {framework or 'a framework'} wrote"
            learned = merged(learned, _doubt(taken.influenced, what))
        known |= dict([*taken.known.items()][-_MOST_IN_A_NOTE:] if framework else ())
    if learned or known:
        files.wrote(path, learned, texts=known)

"""Which files the run has written, and which changed out of our sight.

An audit hook tells us of every `open` and every child process, whichever library makes them.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterable
from typing import Any

from caulk.flow.kinds import is_a
from caulk.flow.session import RUN, Written
from caulk.lineage.exchange import Exchange
from caulk.lineage.influences import NOTHING, Learned, Unknown, merged
from caulk.lineage.ledger import FileNote
from caulk.lineage.sites import NOWHERE, Place, Site
from caulk.record.rows import NO_ROWS
from caulk.record.schema import Reason
from caulk.record.store import Stamp
from caulk.record.store import stamp as stamp

_CHILDREN = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn")
_CODE = (".py", ".pyc", ".so")
_LONGEST_PATH = 4096


def key_of(file: Any) -> str | None:
    """The real path of a path or of an open file."""
    if type(file).__module__ in ("_io", "tempfile", "gzip", "bz2"):
        name = getattr(file, "name", None)
        file = name if is_a(name, (str, os.PathLike)) else f"<buffer {id(file)}>"
    if not is_a(file, (str, bytes, os.PathLike)):
        return None
    path = os.fsdecode(file) if not is_a(file, bytes) or len(file) < _LONGEST_PATH else "\0"
    if len(path) >= _LONGEST_PATH or "\0" in path:
        return None
    return os.path.realpath(os.path.expanduser(path))


def name_of(file: Any) -> str:
    name = os.path.basename(key_of(file) or "")
    return name if name and not name.startswith("<buffer") and "\n" not in name else "loaded data"


def note_of(path: str | None) -> FileNote | None:
    """What a traced process wrote there, if the file is still as it was left."""
    if path is None:
        return None
    written = RUN.written.get(path)
    if written and written.stamp is None:
        return written.note
    now = stamp(path)
    if now and now.size and RUN.exchange and not (written and written.stamp == now):
        if now not in RUN.sought:
            RUN.sought.add(now)
            _seek(RUN.exchange, now)
            written = RUN.written.get(path)
    return written.note if written and (now is None or written.stamp == now) else None


def _seek(exchange: Exchange, file: Stamp) -> None:
    try:
        note = exchange.note_on(file)
    except Exception as error:
        what = f"the note on {name_of(file.path)} in .caulk could not be read ({error})"
        RUN.ledger.note(what)
        site = next((op.site for op in RUN.thread.stack[-1:]), NOWHERE)
        note = FileNote({Unknown(Place(site), what, None, Reason.DAMAGED_STORE): None})
    if note is not None:
        RUN.written[file.path] = Written(note, file)
        RUN.rows_in_files[file.path] = note.rows
        RUN.texts |= note.texts


def wrote(path: str, learned: Learned = NOTHING, *, anew: bool = False, **more: Any) -> None:
    """`more` are other fields of the file's note."""
    earlier = RUN.written.get(path)
    note = FileNote() if anew or earlier is None else earlier.note
    RUN.written[path] = Written(note._replace(learned=merged(note.learned, learned), **more))


def publish(*, only_saved: bool = False) -> None:
    """Tell other processes of our files. From here on, they may write them without our seeing."""
    # A loss that could be pinned on no value may have touched any of them.
    anywhere = merged(RUN.given, dict.fromkeys(RUN.ledger.lost.values()))
    for path, (note, published) in list(RUN.written.items()):
        if published is None and (note.value or not only_saved):
            now = stamp(path)
            RUN.written[path] = Written(note, now or ())
            if now and now.size and RUN.exchange and (note.value or os.path.isfile(path)):
                note = note._replace(rows=RUN.rows_in_files.get(path, NO_ROWS), stages=())
                if anywhere and note != FileNote():
                    learned, control = (merged(e, anywhere) for e in (note.learned, note.control))
                    texts = {k: (v, merged(c, anywhere)) for k, (v, c) in note.texts.items()}
                    note = note._replace(learned=learned, control=control, texts=texts)
                RUN.exchange.publish(now, note)


def is_changed_unseen(path: str | None) -> bool:
    try:
        status = os.stat(path or "")
    except (OSError, ValueError):
        return False
    if path is None or not (stat.S_ISREG(status.st_mode) and status.st_size) or note_of(path):
        return False
    # `cp -p` and `tar` set the first of these times back, and a wrong clock sets it ahead.
    times = (status.st_mtime_ns, status.st_ctime_ns)
    is_recent = any(RUN.started < each <= time.time_ns() + 10**9 for each in times)
    return path in RUN.written or (is_recent and not path.startswith(("/sys/", "/proc/")))


def behind(paths: Iterable[str | None], site: Site) -> Learned:
    """The influences on whatever is read from these files."""
    learned = NOTHING
    for path in paths:
        if is_changed_unseen(path):
            read_output_of_others()
            what = f"{name_of(path)} was changed during the run by {_untraced_writer()}"
            return {Unknown(RUN.place(site), what, None, Reason.CHANGED_FILE): None}
        if note := note_of(path):
            learned = merged(learned, note.learned)
            RUN.scores_read.update((score.time, score) for score in note.scores)
    return learned


def read_output_of_others() -> None:
    """Text that another process printed is being read, and may hold its scores."""
    if RUN.exchange:
        RUN.scores_read.update((score.time, score) for score in RUN.exchange.shown_by_others())


def _untraced_writer() -> str:
    lacking = RUN.exchange.pythons_without_caulk() if RUN.exchange else []
    others = "".join(f"{each}, which lacks caulk, or " for each in lacking)
    return f"{others}a program that is not Python, or code that was not traced"


def child_started(*_: object) -> None:
    with RUN.looking():
        publish()


def _renamed(args: tuple[Any, ...]) -> None:
    source, target = map(key_of, args[:2])
    if source and target and not RUN.thread.busy:
        with RUN.looking():
            if note := note_of(source):
                RUN.written[target] = Written(note)
                RUN.rows_in_files[target] = RUN.rows_in_files.get(source, NO_ROWS)


def _opened(args: tuple[Any, ...]) -> None:
    if not is_a(args[0], (str, bytes, os.PathLike)) or RUN.thread.busy:
        return
    if (given := os.fsdecode(args[0])).endswith(_CODE):
        RUN.last_script = os.path.abspath(given) if given.endswith(".py") else RUN.last_script
        return
    path, flags = key_of(given) or "", args[2] if len(args) > 2 else 0
    writes = flags & (os.O_WRONLY | os.O_RDWR)
    with RUN.looking():
        if writes and flags & os.O_TRUNC:
            wrote(path, anew=True)
            RUN.rows_in_files.pop(path, None)
        elif writes and not is_changed_unseen(path):
            wrote(path, anew=note_of(path) is None)
    if RUN.thread.stack:
        op = RUN.thread.stack[-1]
        op.files = op.files or {}
        op.files[path] = bool(writes)
        RUN.has_read_files |= not writes and op.name in ("open", "read_text")


LISTENERS: dict[str, Callable[[tuple[Any, ...]], None]] = {
    "open": _opened,
    "sqlite3.connect": _opened,
    "os.rename": _renamed,
    **dict.fromkeys(_CHILDREN, child_started),
}
"""For each event of Python's audit hook."""

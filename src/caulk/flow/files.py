"""Which files the run has written, and which changed out of our sight.

An audit hook tells us of every `open` and every child process, whichever library makes them.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable
from typing import Any

from caulk.flow.kinds import is_a
from caulk.flow.session import RUN, Written
from caulk.lineage.influences import NOTHING, Learned, Unknown, merged
from caulk.lineage.sites import Site
from caulk.record.schema import Reason

_CHILDREN = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn")
_EVENTS = frozenset(("open", "os.rename", "sqlite3.connect", *_CHILDREN))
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


def _status(path: str | None) -> os.stat_result | None:
    try:
        return os.stat(path or "")
    except (OSError, ValueError):
        return None


def stamp(path: str | None) -> tuple[object, ...] | None:
    """Equal for as long as the file is the same. `None` where there is no such file."""
    status = _status(path)
    return status and (path, status.st_mtime_ns, status.st_size)


def wrote(path: str, learned: Learned = NOTHING, *, anew: bool = False) -> None:
    earlier = None if anew else RUN.written.get(path)
    RUN.written[path] = Written(merged(earlier.learned if earlier else NOTHING, learned))


def child_started() -> None:
    """From here on, the files that we saw written may be written again without our seeing it."""
    for path, written in list(RUN.written.items()):
        if written.stamp is None:
            RUN.written[path] = written._replace(stamp=stamp(path) or ())


def is_changed_unseen(path: str | None) -> bool:
    status = _status(path)
    if path is None or status is None or not (stat.S_ISREG(status.st_mode) and status.st_size):
        return False
    if written := RUN.written.get(path):
        return written.stamp not in (None, stamp(path))
    # `cp -p` and `tar` set the first of these times back, and a wrong clock sets it ahead.
    times = (status.st_mtime_ns, status.st_ctime_ns)
    is_recent = any(RUN.started < each <= time.time_ns() + 10**9 for each in times)
    return is_recent and not path.startswith(("/sys/", "/proc/"))


def behind(paths: Iterable[str | None], site: Site) -> Learned:
    """The influences on whatever is read from these files."""
    learned = NOTHING
    for path in paths:
        if is_changed_unseen(path):
            what = f"{name_of(path)} was changed during the run by a write that was not seen"
            return {Unknown(RUN.place(site), what, None, Reason.CHANGED_FILE): None}
        if path in RUN.written:
            learned = merged(learned, RUN.written[path].learned)
    return learned


def audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not RUN.started:
        return
    if event in _CHILDREN:
        child_started()
        return
    if not is_a(args[0], (str, bytes, os.PathLike)):
        return
    if (given := os.fsdecode(args[0])).endswith(_CODE):
        RUN.last_script = os.path.abspath(given) if given.endswith(".py") else RUN.last_script
        return
    path = key_of(given) or ""
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if event == "os.rename":
        if (written := RUN.written.get(path)) and (target := key_of(args[1])):
            wrote(target, written.learned, anew=True)
    elif writes and (args[2] & os.O_TRUNC or not is_changed_unseen(path)):
        wrote(path, anew=bool(args[2] & os.O_TRUNC))
        if args[2] & os.O_TRUNC:
            RUN.saved.pop(path, None)
            RUN.rows_in_files.pop(path, None)
    if RUN.thread.stack and not RUN.thread.busy:
        op = RUN.thread.stack[-1]
        op.files = op.files or {}
        op.files[path] = bool(writes)

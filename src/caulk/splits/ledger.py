"""Remember which test sets have been assessed."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from caulk.core.errors import InputError, LeakError
from caulk.splits.rows import Rows, distinct

if TYPE_CHECKING:
    import sqlite3

VERSION = 1

_APPLICATION = int.from_bytes(b"calk")
_WAIT_SECONDS = 120
_assessed: dict[str, str] = {}
_lock = threading.Lock()


def assess_once(
    partition: Any, dataset: str | None = None, *, ledger: str | os.PathLike[str] | None = None
) -> None:
    """Call before scoring on `partition.test_idx`; raises `LeakError` if that was done before.

    A test set is known by its rows, their metadata and the name `dataset`. It is remembered in
    this process or, with `ledger`, in that file, which many processes may share.
    """
    __tracebackhide__ = True
    if not hasattr(partition, "test_idx"):
        raise InputError(
            f"a {type(partition).__name__} is not a partition",
            hint="pass the result of split_windowed, or WindowedPartition(train, test, paradigm)",
        )
    (test,), _ = Rows().sides(test_idx=partition.test_idx)
    name = None if dataset is None else str(dataset)
    identity = json.dumps([name, str(getattr(partition, "fingerprint", ""))])
    key = hashlib.sha256(identity.encode() + distinct(test).astype("<i8").tobytes()).hexdigest()
    now = datetime.datetime.now(datetime.UTC).isoformat(" ", "seconds")
    if ledger is None:
        with _lock:
            before = _assessed.get(key)
            _assessed.setdefault(key, now)
    else:
        with _opened(ledger) as database:
            found = database.execute("SELECT at FROM assessed WHERE key = ?", [key]).fetchone()
            before = found[0] if found else None
            record = [key, json.dumps(name), now]
            database.execute("INSERT OR IGNORE INTO assessed VALUES (?, ?, ?)", record)
    if before:
        of = "" if name is None else f" of {name!r}"
        where = "" if ledger is None else f", as {os.fspath(ledger)} records"
        raise LeakError(
            f"this test set{of} was already assessed at {before}{where}; a second look turns it "
            "into a validation set. Tune on validation rows, or name another data set with dataset="
        )


def reset_assessments(*, ledger: str | os.PathLike[str] | None = None) -> None:
    """Forget the assessments of this process or, with `ledger`, those in that file."""
    if ledger is None:
        with _lock:
            _assessed.clear()
    elif os.path.exists(ledger):
        with _opened(ledger) as database:
            database.execute("DELETE FROM assessed")


@contextlib.contextmanager
def _opened(ledger: str | os.PathLike[str]) -> Iterator[sqlite3.Connection]:
    """One exclusive transaction. SQLite rolls it back if the process dies before the end."""
    import sqlite3

    path = os.path.abspath(ledger)
    foreign = InputError(f"{path} is not a caulk ledger", hint="name a new file")
    if not os.path.isdir(os.path.dirname(path)):
        raise InputError(f"the folder of the ledger {path} does not exist", hint="create it first")
    # SQLite would take a file of one byte for an empty database, and overwrite it.
    if os.path.isfile(path) and os.path.getsize(path) == 1:
        raise foreign
    try:
        connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
        with contextlib.closing(connection) as database:
            database.execute("BEGIN IMMEDIATE")
            (application,) = database.execute("PRAGMA application_id").fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if not application and not database.execute("SELECT * FROM sqlite_master").fetchone():
                database.execute(f"PRAGMA application_id = {_APPLICATION}")
                database.execute(f"PRAGMA user_version = {VERSION}")
                database.execute("CREATE TABLE assessed (key TEXT PRIMARY KEY, dataset, at)")
            elif application != _APPLICATION:
                raise foreign
            elif version != VERSION:
                raise InputError(
                    f"{path} is a version {version} ledger, and this caulk reads version {VERSION}",
                    hint="upgrade caulk",
                )
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise foreign from None
        raise InputError(f"cannot use the ledger {path}: {error}") from error

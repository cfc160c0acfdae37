"""Read a JSON file, and write output files: atomically, and never over an input."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from caulk.core.errors import InputError


def read_json(path: str | os.PathLike[str], name: str, *, otherwise: str, hint: str) -> Any:
    """The file's content. If it is not JSON, the error says `name`, `otherwise` and the cause."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} {otherwise}: {error}", hint) from error


@contextlib.contextmanager
def _explaining_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def check_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Path:
    """The absolute path to write, once it is known to be writable and not one of `inputs`."""
    target = Path(os.path.realpath(path))
    with _explaining_failure(path):
        if target.is_dir():
            raise InputError(f"cannot write {path}: it is a folder", hint="name a file")
    if not target.parent.is_dir():
        raise InputError(
            f"cannot write {path}: the folder {target.parent} does not exist",
            hint="create it first",
        )
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    if target.exists() and any(os.path.exists(s) and target.samefile(s) for s in inputs):
        raise InputError(f"{path} is an input and will not be overwritten", hint="use another name")
    return target


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it only if the block succeeds.

    An `OSError`, in the block or after it, becomes an `InputError` that names `path`.
    """
    target = Path(path)
    scratch = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        with _explaining_failure(path):
            yield scratch
            with contextlib.suppress(OSError):
                # A file that its owner has made private stays so.
                scratch.chmod(target.stat().st_mode & 0o777)
            os.replace(scratch, target)
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")

"""Load what the command names: the pipeline, its tables and the declared map."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import os
import re
import sys
import tomllib
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from caulk.core.errors import InputError, did_you_mean
from caulk.core.scripts import display_path, read_source
from caulk.data.dates import AmbiguousDate, smallest_unit
from caulk.lookahead.runner import Compute, describe_error
from caulk.lookahead.wrapping import materialise
from caulk.tables import Table, TableOptions, read_table
from caulk.tables.plain import content_of

T = TypeVar("T")


class PipelineError(Exception):
    """The user's code raised before any source was disturbed."""


@dataclass(frozen=True)
class SourceSpec:
    name: str
    path: str
    clock: str | None


def split_target(target: str) -> tuple[str, str]:
    file, _, function = target.rpartition(":")
    if not file or not all(part.isidentifier() for part in function.split(".")):
        raise InputError(f"{target!r} names no function", hint="write it as features.py:build")
    if not os.path.isfile(file):
        raise InputError(f"cannot read {file}: there is no such file")
    return file, function


def split_sources(texts: Sequence[str]) -> list[SourceSpec]:
    specs: dict[str, SourceSpec] = {}
    for text in texts:
        name, _, rest = text.partition("=")
        if not name or not rest:
            raise InputError(
                f"--source {text} is not NAME=PATH[:CLOCK]",
                hint="write it as orders=orders.csv:created_at",
            )
        if name in specs:
            raise InputError(f"two sources are named {name!r}", hint="rename one of them")
        # Paths and column names may both hold colons, so the file system has the last word.
        rest = os.path.expanduser(rest)
        ends = [len(rest), *(at for at in range(len(rest) - 1, 1, -1) if rest[at] == ":")]
        end = next((end for end in ends if os.path.exists(rest[:end])), ends[:2][-1])
        specs[name] = SourceSpec(name, rest[:end], rest[end + 1 :] or None)
    return list(specs.values())


class Tables:
    def __init__(self, specs: Sequence[SourceSpec], options: TableOptions, as_text: bool) -> None:
        self._as_text = as_text
        self._doubts: dict[str, None] = {}
        self._tables: dict[str, Table] = {}
        self.clocks: dict[str, str | None] = {}
        for spec in specs:
            table = read_table(spec.path, options, expect=[spec.clock] if spec.clock else [])
            self._tables[spec.name] = table
            self.clocks[spec.name] = table.find(spec.clock, role="clock") if spec.clock else None

    @property
    def notes(self) -> list[str]:
        return [*(note for table in self._tables.values() for note in table.notes), *self._doubts]

    def frames(self, library: str) -> dict[str, Any]:
        return {
            name: table.to_frame(library, times=self._times(table, self.clocks[name]))
            for name, table in self._tables.items()
        }

    def _times(self, table: Table, clock: str | None) -> list[str]:
        """The clock, and the other columns of a text file that hold nothing but dates."""
        if self._as_text:
            return []
        others = [name for name in table.columns if name != clock and self._is_dated(table, name)]
        return [clock, *others] if clock else others

    def _is_dated(self, table: Table, name: str) -> bool:
        content = content_of(table, name) if isinstance(table.cells[name], list) else None
        if content is None or content.kinds != {"dates"}:
            return False
        # 2024-01 and 20240131_02 are as likely to be labels to join or group on.
        example = table.text(name)[content.example].strip()
        if example[:8].isdigit() or smallest_unit(example) in ("month", "week"):
            return False
        try:
            table.instants(name, allow_missing=True)
        except InputError as error:
            if isinstance(error, AmbiguousDate):
                self._doubts[f"{name!r} was handed over as text. {error}"] = None
            return False
        return True


def read_declared(path: str) -> Any:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    try:
        if path.lower().endswith(".toml"):
            declared = tomllib.loads(data.decode("utf-8-sig"))
        else:
            declared = json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"cannot read {path}: {error}",
            hint='it should be JSON such as {"spend": ["orders"]}, which --discover prints',
        ) from error
    if not isinstance(declared, dict):
        raise InputError(
            f"{path} does not map features to sources", hint='write it as {"spend": ["orders"]}'
        )
    return declared


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name in mapping:
            raise ValueError(f"{name!r} is listed twice")
        mapping[name] = value
    return mapping


@contextlib.contextmanager
def imported(file: str, function: str) -> Iterator[Compute]:
    """Import `file` as a module beside its neighbours, so that its `__main__` part stays idle."""
    path = os.path.realpath(file)
    stem = Path(path).stem
    name = stem if stem.isidentifier() and stem not in sys.modules else "caulk_pipeline"
    module = types.ModuleType(name)
    module.__file__ = path
    before = sys.path[:], sys.argv, sys.dont_write_bytecode, os.getcwd()
    sys.modules[name] = module
    sys.path[:0] = [os.path.dirname(path), os.getcwd()]
    sys.argv, sys.dont_write_bytecode = [file], True
    try:
        try:
            exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise _failure(f"importing {file}", error, path) from error
        found: Any = module
        for part in function.split("."):
            if not hasattr(found, part):
                choices = [n for n in dir(found) if callable(getattr(found, n)) and n[0] != "_"]
                raise InputError(f"{file} has no {function!r}", hint=did_you_mean(part, choices))
            found = getattr(found, part)
        if not callable(found):
            raise InputError(f"{function} in {file} is not a function")
        yield found
    finally:
        sys.modules.pop(name, None)
        sys.path[:], sys.argv, sys.dont_write_bytecode, folder = before
        os.chdir(folder)


def libraries(file: str, chosen: str | None) -> list[str]:
    """The frame libraries to try, the likeliest first."""
    if chosen:
        return [chosen]
    code = read_source(file) or ""
    named = [n for n in ("pandas", "polars") if re.search(rf"\b(import|from)\s+{n}\b", code)]
    installed = [n for n in named or ("pandas", "polars") if importlib.util.find_spec(n)]
    return installed or ["pandas"]


def on_suitable_frames(
    compute: Compute, libraries: Sequence[str], work: Callable[[Compute, str], T]
) -> T:
    """Do `work` with the first library on whose frames the pipeline runs."""
    code = getattr(compute, "__code__", None)
    name = getattr(compute, "__name__", "the pipeline")
    raised: list[BaseException] = []

    @functools.wraps(compute)
    def watched(sources: dict[str, Any]) -> Any:
        try:
            return materialise(compute(sources))
        except (Exception, SystemExit) as error:
            raised[:] = [error]
            raise

    failures = []
    for library in libraries:
        try:
            return work(watched, library)
        except (Exception, SystemExit) as error:
            if error not in raised:
                raise
            what = f"{name}, given {library} frames,"
            failures.append((_failure(what, error, code.co_filename if code else ""), error))
    raise PipelineError("; ".join(str(failure) for failure, _ in failures)) from failures[0][1]


def _failure(what: str, error: BaseException, path: str) -> PipelineError:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    where = f" at {display_path(path)}:{lines[-1]}" if lines else ""
    return PipelineError(f"{what} raised {describe_error(error)}{where}")

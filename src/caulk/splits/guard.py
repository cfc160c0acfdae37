"""Watch what an object's fit methods are given."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import linecache
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from caulk.core.errors import InputError, LeakError
from caulk.core.report import Finding, Location
from caulk.data.fingerprints import from_text, row_fingerprints
from caulk.splits.arguments import whole_number
from caulk.splits.columns import row_count
from caulk.splits.wording import row_evidence, share

T = TypeVar("T")

_GUARD = "__caulk_guard__"
_REPAIR = "split first, then fit on the training rows only"


class _GuardedError(pickle.PicklingError, TypeError):
    """Callers expect one or the other of these from something that does not pickle."""


def guard_fit(
    estimator: T,
    n_train: int | None = None,
    test_fingerprints: Iterable[str] | None = None,
    strict: bool = False,
) -> tuple[T, list[Finding]]:
    """Watch the fit methods of `estimator`, and add what they are wrongly given to `findings`.

    More rows than `n_train` is a warning. A row whose fingerprint is in `test_fingerprints`
    (from `fingerprint_rows`) is an error, on which `strict` raises `LeakError` before fitting.
    Clones are not watched.
    """
    watch = _Watch(n_train, test_fingerprints, strict)
    _attach(estimator, watch)
    return estimator, watch.findings


@contextlib.contextmanager
def guarded(
    estimator: T,
    n_train: int | None = None,
    test_fingerprints: Iterable[str] | None = None,
    strict: bool = False,
) -> Iterator[tuple[T, list[Finding]]]:
    """`guard_fit` for the length of a `with` block."""
    watch = _Watch(n_train, test_fingerprints, strict)
    guard = _attach(estimator, watch)
    try:
        yield estimator, watch.findings
    finally:
        guard.watches.remove(watch)
        if not guard.watches and _guard_of(estimator) is guard:
            guard.remove()


def unguard(estimator: T) -> T:
    """Remove every guard from `estimator`, if it has any, and return it."""
    if guard := _guard_of(estimator):
        guard.remove()
    return estimator


def is_guarded(estimator: object) -> bool:
    """Whether `guard_fit` is watching this object."""
    return _guard_of(estimator) is not None


def _guard_of(estimator: object) -> _Guard | None:
    guard = inspect.getattr_static(estimator, _GUARD, None)
    return guard if isinstance(guard, _Guard) and guard.estimator is estimator else None


def _attach(estimator: object, watch: _Watch) -> _Guard:
    guard = _guard_of(estimator) or _Guard(estimator)
    guard.watches.append(watch)
    return guard


class _Guard:
    """The replacements on one object, which all of its watches share."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.kind = estimator, type(estimator)
        self.watches: list[_Watch] = []
        self.thread = threading.local()
        names = {"fit", "partial_fit", "fit_transform", *dir(estimator)}
        methods = {
            name: method
            for name in names
            if (name.partition("_")[0] == "fit" or name.startswith("partial_fit"))
            and not name.endswith("_")
            and callable(method := getattr(estimator, name, None))
        }
        if not methods or isinstance(estimator, type):
            raise InputError(
                f"there is no fit method to guard on {estimator!r:.60}",
                hint="pass an instance that has fit, fit_transform, partial_fit or the like",
            )
        self.patches: dict[str, Any] = {name: _Fit(self, name, it) for name, it in methods.items()}
        self.patches |= {_GUARD: self, "__reduce_ex__": self.__reduce_ex__}
        self.own = getattr(estimator, "__dict__", None)
        if isinstance(self.own, dict):
            self.displaced = {name: self.own[name] for name in self.patches if name in self.own}
            self.own.update(self.patches)
            return
        try:
            body = {**self.patches, "__slots__": (), "__module__": self.kind.__module__}
            stand_in = type(self.kind.__name__, (self.kind,), body)
            object.__setattr__(estimator, "__class__", stand_in)
        except TypeError:
            raise InputError(
                f"the methods of a {self.kind.__name__} cannot be replaced",
                hint="guard an instance of a subclass, or an object of your own that calls it",
            ) from None

    def remove(self) -> None:
        if not isinstance(self.own, dict):
            object.__setattr__(self.estimator, "__class__", self.kind)
            return
        own = vars(self.estimator)
        for name, patch in self.patches.items():
            if own.get(name) is patch:
                del own[name]
                own.update({name: self.displaced[name]} if name in self.displaced else {})

    def __reduce_ex__(self, protocol: Any = None) -> NoReturn:
        raise _GuardedError(
            f"this {self.kind.__name__} is guarded, and a pickle or copy of it would not be; "
            "call unguard(estimator) first, or use `with guarded(...)`"
        )


class _Fit:
    def __init__(self, guard: _Guard, name: str, method: Callable[..., Any]) -> None:
        functools.update_wrapper(self, method, updated=())
        self.guard, self.name, self.method = guard, name, method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        guard = self.guard
        # fit_transform calls fit, which may call partial_fit: that is still one fit.
        if getattr(guard.thread, "fitting", False):
            return self.method(*args, **kwargs)
        data = args[0] if args else self._by_keyword(kwargs)
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        place = Location("cause", file, line, code=linecache.getline(file, line).strip() or None)
        predicts = hasattr(guard.kind, "predict") or not hasattr(guard.kind, "transform")
        rule = "test-in-train" if predicts else "fit-on-test"
        call = f"{guard.kind.__name__}.{self.name}"
        # Every watch records before any raises, since scikit-learn may swallow the exception.
        refused = [watch.see(call, data, rule, place) for watch in guard.watches]
        if finding := next(filter(None, refused), None):
            raise LeakError(f"{finding}\n  help: {finding.help}")
        guard.thread.fitting = True
        try:
            return self.method(*args, **kwargs)
        finally:
            guard.thread.fitting = False

    def _by_keyword(self, kwargs: Mapping[str, Any]) -> Any:
        try:
            names = list(inspect.signature(self.method).parameters)[:1]
        except (TypeError, ValueError):
            names = []
        return next((kwargs[name] for name in (*names, "X", "x") if name in kwargs), None)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self.guard.__reduce_ex__()


class _Watch:
    def __init__(self, n_train: int | None, prints: Iterable[str] | None, strict: bool) -> None:
        if n_train is None and prints is None:
            raise InputError("there is nothing to watch for", "pass n_train or test_fingerprints")
        self.n_train = None if n_train is None else whole_number(n_train, "n_train", 0)
        self.held_out = None if prints is None else np.unique(from_text(prints))
        self.strict = strict
        self.findings: list[Finding] = []

    def see(self, call: str, data: Any, rule: str, place: Location) -> Finding | None:
        """Record what is wrong with `data`, and return the finding to raise, if any."""
        error = None
        try:
            count = row_count(data)
            if self.n_train is not None and count > self.n_train:
                message = (
                    f"{call} was given {count:,} rows, and the training side has {self.n_train:,}"
                )
                evidence = {"rows": count, "n_train": self.n_train}
                self._add(
                    Finding("fit-beyond-train", "warning", message, _REPAIR, 1, [place], evidence)
                )
            if self.held_out is not None:
                rows = np.flatnonzero(np.isin(row_fingerprints(data), self.held_out))
                if len(rows):
                    message = f"{share(len(rows), count, 'rows')} given to {call} are held-out rows"
                    found = {"of": count, **row_evidence(rows, "matched_rows")}
                    error = Finding(rule, "error", message, _REPAIR, 1, [place], found)
                    self._add(error)
        except InputError as problem:
            message = f"the rows given to {call} were not checked: {problem.message}"
            self._add(Finding("unchecked-fit", "warning", message, problem.hint or "", 1, [place]))
        return error if self.strict else None

    def _add(self, finding: Finding) -> None:
        for at, known in enumerate(self.findings):
            if (known.message, known.locations) == (finding.message, finding.locations):
                self.findings[at] = dataclasses.replace(known, count=known.count + 1)
                return
        self.findings.append(finding)

"""Watch one object's fit methods. The holdout guard's engine judges what they are given."""

from __future__ import annotations

import contextlib
import functools
import inspect
import linecache
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from caulk.core.errors import InputError, LeakError
from caulk.core.report import Finding, Location
from caulk.flow.calls import Call

if TYPE_CHECKING:
    from caulk.splits.watch import Watch

T = TypeVar("T")

_GUARD = "__caulk_guard__"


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
    _, watch = _attach(estimator, n_train, test_fingerprints, strict)
    return estimator, watch.findings


@contextlib.contextmanager
def guarded(
    estimator: T,
    n_train: int | None = None,
    test_fingerprints: Iterable[str] | None = None,
    strict: bool = False,
) -> Iterator[tuple[T, list[Finding]]]:
    """`guard_fit` for the length of a `with` block."""
    guard, watch = _attach(estimator, n_train, test_fingerprints, strict)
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


def _attach(estimator: object, *options: Any) -> tuple[_Guard, Watch]:
    # The engine takes longer to import than all the other checks of a split.
    from caulk.splits.watch import Watch

    watch = Watch(*options)
    guard = _guard_of(estimator) or _Guard(estimator)
    guard.watches.append(watch)
    return guard, watch


class _Guard:
    """The replacements on one object, which all of its watches share."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.kind = estimator, type(estimator)
        self.watches: list[Watch] = []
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
        call = Call(self.method, args, kwargs, name=self.name, receiver=guard.estimator)
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        place = Location("cause", file, line, code=linecache.getline(file, line).strip() or None)
        # Every watch records before any raises, since scikit-learn may swallow the exception.
        refused = [watch.see(call, place) for watch in guard.watches]
        if finding := next(filter(None, refused), None):
            raise LeakError(f"{finding}\n  help: {finding.help}")
        guard.thread.fitting = True
        try:
            return self.method(*args, **kwargs)
        finally:
            guard.thread.fitting = False

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self.guard.__reduce_ex__()

"""Which functions are diverted while a guard is open: those that `caulk.libraries` describes."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import pkgutil
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import wrapt

from caulk.flow.calls import SUMMARIES
from caulk.holdout import arguments, calls, history, pandas_calls, watch
from caulk.holdout.patching import Handler, Hook, function_in

# The others that caulk describes train through many small calls, which only the tracer can join.
_LIBRARIES = frozenset({"catboost", "imblearn", "lightgbm", "sklearn", "statsmodels", "xgboost"})

_lock = threading.RLock()
_installed: dict[types.FunctionType, Hook] = {}
_known: dict[str, tuple[tuple[Any, ...], list[Target]]] = {}
_of_libraries: dict[types.FunctionType, Hook] = {}
_undo = contextlib.ExitStack()
_awaited: set[str] = set()
_open = 0
_version: int | None = None

Target = tuple[types.FunctionType, str, Handler]


def _watched() -> frozenset[str]:
    """The libraries above, pandas, and those that the user has described."""
    return _LIBRARIES | {"pandas"} | SUMMARIES.added_libraries()


@functools.cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], Any]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match


def _methods(cls: type) -> Iterator[Target]:
    roots = {str(base.__module__).partition(".")[0] for base in cls.__mro__} & _watched()
    names = {base.__name__ for base in cls.__mro__}
    patterns = {
        name
        for root in roots - {"pandas"}
        for _, owner, name, _ in SUMMARIES.patterns(root)
        if owner in names
    }
    matches = _matcher(tuple(sorted(patterns)))
    for base in cls.__mro__[:-1] if patterns else ():
        for name, member in list(vars(base).items()):
            if matches(name) and (function := function_in(member)):
                yield function, name, calls.method


def _targets(module: types.ModuleType) -> Iterator[Target]:
    path, root = module.__name__, module.__name__.partition(".")[0]
    if root == "pandas":
        yield from pandas_calls.targets(module)
        return
    patterns = [
        name
        for prefix, owner, name, _ in SUMMARIES.patterns(root)
        if owner is None and f"{path}.".startswith(f"{prefix}.")
    ]
    # Whatever a metric returns stays marked, whether or not we know what it means.
    matches = _matcher(("[!_]*",) if path.startswith("sklearn.metrics.") else tuple(patterns))
    for name, member in list(vars(module).items()):
        if not isinstance(member, types.FunctionType | type) or member.__module__ != path:
            continue
        if isinstance(member, type):
            yield from _methods(member)
            if name in patterns and (function := function_in(vars(member).get("__init__"))):
                yield function, name, calls.constructor
        elif matches(name) and name == member.__name__ and function_in(member):
            yield member, name, calls.function


def _divert(targets: Any, *, keep: bool) -> None:
    with _lock:
        for function, name, handler in targets if _open else ():
            if function not in _installed:
                hook = _of_libraries.get(function) or Hook(function, name, handler)
                if keep:
                    _of_libraries[function] = hook
                _installed[function] = hook
                hook.install()


def _divert_module(module: types.ModuleType) -> None:
    name = module.__name__
    try:
        # A module that was still being imported has grown since, and so may the table of calls.
        state = module, len(vars(module)), SUMMARIES.version
        if name not in _known or _known[name][0] != state:
            targets = list(dict.fromkeys(_targets(module)))
            _known[name] = (module, state[1], SUMMARIES.version), targets
        if _known[name][1]:
            _divert(_known[name][1], keep=True)
        if name == "sklearn.base":
            _follow_subclasses(module.BaseEstimator)
    except Exception as error:
        watch.gap(name, f"its calls could not be watched: {type(error).__name__}: {error}")


def _await(name: str) -> None:
    if name not in _awaited:
        _awaited.add(name)
        wrapt.register_post_import_hook(_imported, name)


def _imported(module: types.ModuleType) -> None:
    """wrapt waits for modules by their exact names, so each package names the next."""
    if _open:
        _divert_module(module)
    if module.__name__ != "pandas":
        for each in pkgutil.iter_modules(getattr(module, "__path__", ())):
            _await(f"{module.__name__}.{each.name}")


def _is_foreign(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] not in _LIBRARIES


def _follow_subclasses(base: Any) -> None:
    """Watch estimators from anywhere else, the user's own too, even those not yet defined."""
    own = vars(base).get("__init_subclass__")

    def announce(cls: type, /, **options: Any) -> None:
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**options)
        if _is_foreign(cls):
            _divert(_methods(cls), keep=False)

    with _lock:
        if not _open or getattr(own, "__module__", None) == __name__:
            return
        base.__init_subclass__ = classmethod(announce)
        if own:
            _undo.callback(setattr, base, "__init_subclass__", own)
        else:
            _undo.callback(delattr, base, "__init_subclass__")
    pending, seen = [base], set()
    while pending:
        for cls in type.__subclasses__(pending.pop()):
            if cls not in seen:
                seen.add(cls)
                pending.append(cls)
                if _is_foreign(cls):
                    _divert(_methods(cls), keep=False)


def refresh() -> None:
    """Divert what has been imported, and wait for the rest. The user may describe more later."""
    global _version
    with _lock:
        if not _open or _version == SUMMARIES.version:
            return
        libraries = tuple(_watched())
        for name, module in list(sys.modules.items()):
            if name.startswith(libraries) and name.partition(".")[0] in libraries and module:
                _divert_module(module)
        for library in libraries:
            _await(library)
        _version = SUMMARIES.version


def acquire() -> None:
    global _open, _version
    with _lock:
        _open += 1
        _version = None if _open == 1 else _version
        refresh()


def release() -> None:
    global _open
    with _lock:
        _open -= 1
        if _open:
            return
        _undo.close()
        for hook in _installed.values():
            hook.remove()
        _installed.clear()
        history.forget()
        arguments.forget()

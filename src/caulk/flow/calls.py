"""One call into a library, and tables that look a call up by name without importing anything."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Generic, NamedTuple, TypeVar

from caulk.flow.events import Event

T = TypeVar("T")

_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_NAMED = (types.FunctionType, types.BuiltinFunctionType, type)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
# Callables that carry a real name, though they are not functions.
_FUNCTION_LIKE = ("ufunc", "_ArrayFunctionDispatcher", "cython_function_or_method", "nb_func")


class Callee(NamedTuple):
    """What is being called: a method of `owner`, or else a function or class of `module`."""

    owner: type | None
    module: str
    name: str


def identify(function: Any) -> tuple[Callee, Any]:
    """The callee, and the object that it is bound to. No code of the user's runs here."""
    if type(function) is types.FunctionType:
        # Some objects replace their own methods with wrappers of them.
        inner = function.__dict__.get("__wrapped__")
        function = inner if type(inner) is types.MethodType else function
    kind = type(function)
    if kind in _BOUND:
        receiver = function.__self__
        inner = function.__func__ if kind is types.MethodType else function
        name = getattr(inner, "__name__", "")
        # A function that pybind11 made is bound to its own description.
        is_bare = type(receiver).__name__.startswith(("PyCapsule", "pybind11_detail"))
        if receiver is None or is_bare or issubclass(type(receiver), types.ModuleType):
            return Callee(None, getattr(function, "__module__", None) or "", name), None
        if not issubclass(type(receiver), type):
            return Callee(type(receiver), "", name), receiver
        if kind is types.BuiltinMethodType and function.__module__:
            return Callee(None, function.__module__, name), None
        return Callee(receiver, "", name), None
    if issubclass(kind, _NAMED) or kind.__name__ in _FUNCTION_LIKE:
        module = getattr(function, "__module__", None) or kind.__module__
        return Callee(None, str(module), function.__name__), None
    if kind.__name__ == "nb_bound_method":
        return Callee(type(function.__self__), "", function.__name__), function.__self__
    if kind in _UNBOUND:
        return Callee(None, function.__objclass__.__module__, function.__name__), None
    return Callee(kind, "", "__call__"), function


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Any) -> tuple[str, ...]:
    import inspect

    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        # Libraries still take by position, with a warning, what their signatures say is by name.
        is_open = any(p.kind == p.VAR_POSITIONAL for p in parameters)
        last = (
            inspect.Parameter.POSITIONAL_OR_KEYWORD if is_open else inspect.Parameter.KEYWORD_ONLY
        )
        return tuple(p.name for p in parameters if p.kind <= last)
    return ()


class Call:
    """A call as a summary sees it. `result` is `None` until the call has `finished`."""

    __slots__ = ("args", "fetched", "finished", "function", "kwargs", "name", "receiver", "result")

    def __init__(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        name: str,
        receiver: Any = None,
    ) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.name = name
        self.receiver = receiver
        self.result: Any = None
        self.finished = False
        self.fetched: set[int] | None = None
        """The arguments that its summary has asked for."""

    def _names(self) -> tuple[str, ...]:
        if type(self.function) is types.MethodType:
            return _positional_names(self.function.__func__)[1:]
        if self.function is self.receiver:
            return ()
        return _positional_names(self.function)

    def argument(self, which: str | int, default: Any = None) -> Any:
        """An argument by name or by position (not counting `self`), however it was passed."""
        value = self._bound(which, default)
        if self.fetched is not None:
            self.fetched.add(id(value))
        return value

    def _bound(self, which: str | int, default: Any) -> Any:
        if isinstance(which, int):
            if which < len(self.args):
                return self.args[which]
            names = self._names() if self.kwargs else ()
            return self.kwargs.get(names[which], default) if which < len(names) else default
        if which in self.kwargs:
            return self.kwargs[which]
        names = self._names()[: len(self.args)] if self.args else ()
        return self.args[names.index(which)] if which in names else default


class CallTable(Generic[T]):
    """Entries for calls, registered by the modules of `package`, each named after its library.

    A pattern is `package.function` or `package.Class.method`. The package may be any start of
    the defining module's path, a class stands for its subclasses too, and the last part may
    hold `*`. Write `:` before a class whose name is in lower case. The nearest class wins, then
    the more exact name, then the latest entry.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[str, list[tuple[str, str | None, str, T]]] = {}
        self._found: dict[Callee, tuple[float, T] | None] = {}
        self._loaded: set[str] = set()
        self.version = 0
        """Rises with each entry."""

    def register(self, *patterns: str) -> Callable[[T], T]:
        def add(entry: T) -> T:
            for pattern in patterns:
                *path, name = pattern.split(".")
                is_class = len(path) > 1 and (path[-1].lstrip("_")[:1].isupper() or ":" in path[-1])
                owner = path.pop().lstrip(":") if is_class else None
                self._entries.setdefault(path[0], []).append((".".join(path), owner, name, entry))
            self._found.clear()
            self.version += 1
            return entry

        return add

    @functools.cached_property
    def libraries(self) -> frozenset[str]:
        path = importlib.import_module(self._package).__path__
        return frozenset(module.name for module in pkgutil.iter_modules(path))

    def added_libraries(self) -> frozenset[str]:
        """The libraries that were described from outside `package`."""
        return frozenset(self._entries) - self.libraries

    def load(self, library: str) -> bool:
        """Load our module for `library`, and say whether anything is known of that library."""
        if library not in self._loaded:
            self._loaded.add(library)
            if library in self.libraries:
                importlib.import_module(f"{self._package}.{library}")
        return library in self._entries

    def patterns(self, library: str) -> Iterator[tuple[str, str | None, str, T]]:
        """Each (module prefix, class, name pattern, entry) of one library."""
        self.load(library)
        return iter(self._entries.get(library, ()))

    def find(self, callee: Callee) -> T | None:
        found = self.ranked(callee)
        return found[1] if found else None

    def ranked(self, callee: Callee) -> tuple[float, T] | None:
        """The entry for `callee`, after a rank that is lower the more specific it is."""
        if callee not in self._found:
            self._found[callee] = min(self._matches(callee), key=lambda m: m[0], default=None)
        return self._found[callee]

    def _matches(self, callee: Callee) -> Iterator[tuple[float, T]]:
        places: list[tuple[str, str | None]] = [(callee.module, None)]
        if callee.owner is not None:
            places = [(str(cls.__module__), cls.__name__) for cls in callee.owner.__mro__]
        for depth, (module, cls) in enumerate(places):
            library = module.partition(".")[0]
            for prefix, owner, name, entry in reversed(
                self._entries[library] if self.load(library) else ()
            ):
                if (
                    owner == cls
                    and (fnmatchcase(callee.name, name) if "*" in name else callee.name == name)
                    and f"{module}.".startswith(f"{prefix}.")
                ):
                    yield (
                        depth + (0.9 - len(name) / 100 if "*" in name else 0) - len(prefix) / 1000,
                        entry,
                    )


SUMMARIES: CallTable[Callable[[Call], Iterable[Event]]] = CallTable("caulk.libraries")
"""What each call of a library means, as events."""


def is_instance(value: object, *names: str) -> bool:
    """`isinstance` by name, as in `is_instance(x, "sklearn.Pipeline")`, importing nothing."""
    return not _class_names(type(value)).isdisjoint(names)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=2048)
def _class_names(cls: type) -> frozenset[str]:
    return frozenset(f"{str(c.__module__).partition('.')[0]}.{c.__name__}" for c in cls.__mro__)

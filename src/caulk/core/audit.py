"""One audit hook for the process. Each one more would slow down every call of `id`."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

_listeners: dict[str, Callable[[tuple[Any, ...]], None]] = {}
_is_added = False


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event in _listeners:
        _listeners[event](args)


def listen(listeners: Mapping[str, Callable[[tuple[Any, ...]], None]]) -> None:
    """These replace any earlier ones, since a hook cannot be removed."""
    global _is_added
    if not _is_added:
        _is_added = True
        sys.addaudithook(_hook)
    _listeners.clear()
    _listeners.update(listeners)


def let_debuggers_in() -> None:
    """Python turns off tracing inside a hook, and a child's whole script runs inside this one."""
    vars(_hook)["__cantrace__"] = True

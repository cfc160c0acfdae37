"""Code that is saved by value leaves as plain code: it will be loaded where there are no hooks.

cloudpickle needs no help, since it takes a function's globals along, and with them a stand-in.
"""

from __future__ import annotations

import functools
import marshal
import sys
import types
from collections.abc import Callable
from typing import Any

from caulk.flow.session import RUN
from caulk.flow.twins import plain_code


def _with_plain_code(save: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(save)
    def saving(*args: Any, **kwargs: Any) -> Any:
        if len(args) > position and type(args[position]) is types.CodeType:
            args = (*args[:position], plain_code(args[position]), *args[position + 1 :])
        return save(*args, **kwargs)

    return saving


def _replace(table: dict[Any, Any], key: Any, position: int) -> None:
    if original := table.get(key):
        table[key] = _with_plain_code(original, position)
        RUN.undo.append(lambda: table.__setitem__(key, original))


def patch_dill(dill: types.ModuleType) -> None:
    _replace(getattr(getattr(dill, "Pickler", None), "dispatch", {}), types.CodeType, 1)


def patch() -> None:
    """Keras saves its `Lambda` layers with marshal."""
    for name in ("dump", "dumps"):
        _replace(vars(marshal), name, 0)
    if dill := sys.modules.get("dill"):
        patch_dill(dill)

"""The two errors that caulk raises, and helpers that word them."""

from __future__ import annotations

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


class InputError(ValueError):
    """The job could not be done with this input. `hint` is the way out."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


class LeakError(AssertionError):
    """A check did not pass. `report` is its report, where there is one."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


def closest(name: object, choices: Iterable[object]) -> str | None:
    """The choice that `name` is likeliest to be a misspelling of, if any is near."""
    import difflib

    folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return folded[nearest[0]] if nearest else None


def did_you_mean(name: object, choices: Iterable[object]) -> str:
    """A hint for a name that is not among `choices`: the nearest one, or else the list."""
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    if (nearest := closest(name, folded.values())) is not None:
        return f"did you mean {nearest!r}?"
    if not folded:
        return "there is nothing to choose from"
    shown = ", ".join(repr(choice) for choice in list(folded.values())[:12])
    return f"choose from {shown}" + (f" and {len(folded) - 12} more" if len(folded) > 12 else "")


def require(module: str, purpose: str, *, package: str | None = None) -> Any:
    """Import an optional dependency, or say in one line how to install it."""
    root = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or root).partition(".")[0] != root:
            raise
        name = package or root
        raise InputError(f"{purpose} needs {name}; run: pip install {name}") from None

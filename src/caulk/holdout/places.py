"""Tell the user's frames from libraries', and find the line of theirs that is running."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

from caulk.core.user_code import installed_package, is_project_file

USER, LIBRARY, SEE_THROUGH = range(3)

_GUARD = os.path.dirname(__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_SCRIPTS = sysconfig.get_path("scripts") + os.sep
# These compare values, or enter our context managers, only on their caller's behalf.
_GO_BETWEENS = frozenset(f"{_STANDARD}{name}.py" for name in ("contextlib", "heapq"))

_adopted: set[str] = set()


class Place(NamedTuple):
    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@functools.cache
def kind_of(file: str) -> int:
    if file.startswith(_GUARD) or file in _GO_BETWEENS:
        return SEE_THROUGH
    if file.startswith("<"):
        return LIBRARY if file.startswith("<frozen ") else USER
    if package := installed_package(file):
        return USER if package.name in _adopted or package.is_from_a_folder else LIBRARY
    return USER if is_project_file(file) and not file.startswith(_SCRIPTS) else LIBRARY


def caller() -> FrameType:
    """The nearest frame that is not ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and kind_of(frame.f_code.co_filename) == SEE_THROUGH:
        frame = frame.f_back
    return frame


def called_by_user() -> bool:
    return kind_of(caller().f_code.co_filename) == USER


def adopt_caller() -> None:
    """A package that marks data or opens a guard is the user's, wherever it is installed."""
    file = caller().f_code.co_filename
    package = installed_package(file) if kind_of(file) == LIBRARY else None
    if package and package.name not in ("_pytest", "caulk", "joblib", "pluggy"):
        _adopted.add(package.name)
        kind_of.cache_clear()


def user_places(limit: int = 2) -> list[Place]:
    """The user's line that is running, then the lines of theirs that called it."""
    found: list[Place] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(found) < limit:
        if kind_of(frame.f_code.co_filename) == USER:
            place = Place(frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno)
            # Launchers, such as xdist's, start from a string: that is no caller to look at.
            if place not in found and not (found and place.file == "<string>"):
                found.append(place)
        frame = frame.f_back
    return found


def here() -> Place | None:
    return next(iter(user_places(1)), None)

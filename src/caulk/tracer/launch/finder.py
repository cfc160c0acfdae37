"""Find the modules of the user's project, and leave installed libraries alone.

Every Python process of a run imports this, so it imports nothing of the tracer.
"""

from __future__ import annotations

import importlib.machinery
import sys
import types
from collections.abc import Callable, Sequence

from caulk.core.user_code import is_project_file

Spec = importlib.machinery.ModuleSpec
_OF_THE_SYSTEM = ("sitecustomize", "usercustomize")


def after_import(spec: Spec, then: Callable[[types.ModuleType], None]) -> None:
    loader = spec.loader

    def exec_module(module: types.ModuleType) -> None:
        del vars(loader)["exec_module"]
        loader.exec_module(module)  # type: ignore[union-attr]
        then(module)

    vars(loader)["exec_module"] = exec_module


class ProjectFinder:
    def __init__(self, found: Callable[[Spec, bool], None]) -> None:
        """`found` is given each module that has source, and whether it is the project's."""
        self._found = found
        self._own_folders: dict[str, bool] = {}

    def install(self) -> None:
        names = [getattr(each, "__name__", "") for each in sys.meta_path]
        sys.meta_path.insert(names.index("PathFinder") if "PathFinder" in names else 0, self)

    def _is_own(self, folder: object) -> bool:
        if not isinstance(folder, str):
            return False
        if folder not in self._own_folders:
            self._own_folders[folder] = is_project_file(folder or ".")
        return self._own_folders[folder]

    def _ask_the_others(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None
    ) -> Spec | None:
        """A project that is installed as editable has a finder of its own, after Python's."""
        finders = list(sys.meta_path)
        for finder in finders[finders.index(self) + 1 :] if self in finders else ():
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                return spec
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> Spec | None:
        if name in _OF_THE_SYSTEM or (path is not None and not any(map(self._is_own, path))):
            return None
        spec = self._ask_the_others(name, path, target)
        if spec and spec.origin and type(spec.loader) is importlib.machinery.SourceFileLoader:
            self._found(spec, is_project_file(spec.origin))
        return spec

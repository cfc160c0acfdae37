"""Instrument the modules of the user's project, and leave installed libraries alone."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Sequence
from typing import Any

from caulk.core.scripts import display_path
from caulk.core.user_code import is_project_file
from caulk.flow.session import RUN
from caulk.tracer.instrument.compiler import compile_traced
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK
from caulk.tracer.launch import shipping


class Loader(importlib.machinery.SourceFileLoader):
    """Compiles from source every time: a plain run must never find our bytecode in its cache."""

    start_folder = "."

    def get_code(self, fullname: str) -> types.CodeType:
        source = importlib.util.decode_source(self.get_data(self.path))
        return compile_traced(source, self.path, display_path(self.path, self.start_folder))

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        module = types.ModuleType(spec.name)
        setattr(module, HOOK, HOOKS)
        return module


def _patch_after_import(spec: importlib.machinery.ModuleSpec) -> None:
    loader: Any = spec.loader

    def exec_module(module: types.ModuleType) -> None:
        del loader.exec_module
        loader.exec_module(module)
        if RUN.active:
            shipping.patch_dill(module)

    loader.exec_module = exec_module


class ProjectFinder:
    def __init__(self, start_folder: str) -> None:
        self._start_folder = start_folder
        self._own_folders: dict[str, bool] = {}

    def _is_own(self, folder: object) -> bool:
        if not isinstance(folder, str):
            return False
        if folder not in self._own_folders:
            self._own_folders[folder] = is_project_file(folder or ".")
        return self._own_folders[folder]

    def _ask_the_others(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None
    ) -> importlib.machinery.ModuleSpec | None:
        """A project that is installed as editable has a finder of its own, after Python's."""
        finders: list[Any] = list(sys.meta_path)
        for finder in finders[finders.index(self) + 1 :] if self in finders else ():
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                return spec  # type: ignore[no-any-return]
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if path is not None and not any(map(self._is_own, path)):
            return None
        spec = self._ask_the_others(name, path, target)
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return spec
        if spec.origin and is_project_file(spec.origin):
            spec.loader = loader = Loader(name, spec.origin)
            loader.start_folder = self._start_folder
        elif name == "dill":
            _patch_after_import(spec)
        return spec

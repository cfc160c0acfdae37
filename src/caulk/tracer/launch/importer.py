"""Instrument the modules of the user's project as they are imported."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import types

from caulk.core.scripts import display_path
from caulk.flow.session import RUN
from caulk.libraries.shared.seeds import SEEDERS
from caulk.tracer.instrument.compiler import compile_traced
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK
from caulk.tracer.launch import shipping
from caulk.tracer.launch.finder import after_import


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


def _patch_dill(module: types.ModuleType) -> None:
    if RUN.active:
        shipping.patch_dill(module)


def instrument(start_folder: str, spec: importlib.machinery.ModuleSpec, is_own: bool) -> None:
    if is_own and spec.origin:
        spec.loader = loader = Loader(spec.name, spec.origin)
        loader.start_folder = start_folder
    elif spec.name == "dill":
        after_import(spec, _patch_dill)
    elif RUN.fix and spec.name in SEEDERS:
        after_import(spec, SEEDERS[spec.name])

"""Trace the tests of a pytest run, one at a time.

Lineage lasts from one test to the next, since a fixture may outlive its first test. What was
scored and reported starts afresh.
"""

from __future__ import annotations

import ast
import copy
import gc
import importlib.util
import sys
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from caulk.core.scripts import display_path
from caulk.core.user_code import is_project_file
from caulk.flow.session import RUN
from caulk.judge.report import RunReport
from caulk.lineage.sites import HOOKED, Site, Unit
from caulk.tracer import declared
from caulk.tracer.conclusion import conclude
from caulk.tracer.instrument import compiler
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK
from caulk.tracer.instrument.scopes import Scope
from caulk.tracer.launch import root, tracing

Prepare = Callable[[ast.Module, bytes, types.ModuleType], None]


def _identity(code: types.CodeType) -> tuple[object, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


class _RejoinMethodCalls(ast.NodeTransformer):
    """pytest turns `assert a.f()` into `t = a.f; t()`, which parts the call from `a`'s lineage."""

    def __init__(self) -> None:
        self._methods: dict[str, ast.expr] = {}

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, value = node.targets[0], node.value
        if not (isinstance(target, ast.Name) and target.id.startswith("@py_assert")):
            return node
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Name):
            value.func = self._methods.get(value.func.id, value.func)
        self._methods.pop(target.id, None)
        if isinstance(value, ast.Attribute) and isinstance(value.value, ast.Name):
            self._methods[target.id] = copy.deepcopy(value)
        return node


class Tests:
    def __init__(self, folder: str, prepare: Prepare) -> None:
        self._folder = folder
        self._prepare = prepare
        self._started = False
        self._seen: set[str] = set()

    def _instrument(self, module: types.ModuleType, path: str) -> dict[object, types.CodeType]:
        raw = Path(path).read_bytes()
        source = importlib.util.decode_source(raw)
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, path)
            self._prepare(tree, raw, module)
            _RejoinMethodCalls().visit(tree)
            compiler.remember_plain(compile(tree, path, "exec", dont_inherit=True))
            unit = RUN.units[path] = compiler.unit_of(display_path(path, self._folder), source)
            code = compile(compiler.rewrite(tree, unit, Scope()), path, "exec", dont_inherit=True)
        RUN.files.add(path)
        setattr(module, HOOK, HOOKS)
        found: dict[object, list[types.CodeType]] = {}
        for each in compiler.nested_codes(code):
            found.setdefault(_identity(each), []).append(each)
        # Two lambdas on one line cannot be told apart, so they stay as they are.
        return {
            key: codes[0]
            for key, codes in found.items()
            if len(codes) == 1 or codes[0].co_name[0] != "<"
        }

    def _instrument_loaded(self) -> None:
        """Give traced code to the functions of modules that were loaded without us.

        Those are pytest's own to load: test modules, conftest files and plugins.
        """
        traced: dict[str, dict[object, types.CodeType]] = {}
        compiled = set()
        for module in list(sys.modules.values()):
            state = vars(module) if type(module) is types.ModuleType else {}
            path = state.get("__file__")
            if type(path) is not str or path in self._seen or HOOK in state:
                continue
            self._seen.add(path)
            if (
                path.endswith(".py")
                and state.get("__name__") != "__main__"
                and is_project_file(path)
            ):
                try:
                    traced[path] = self._instrument(module, path)
                except Exception as error:
                    RUN.fault(error, Site(Unit(display_path(path, self._folder), None, ()), 1))
                # numba compiles a function's bytecode, and would not know our hooks.
                jitted = (v for v in state.values() if type(v).__module__.startswith("numba."))
                compiled |= {getattr(each, "py_func", None) for each in jitted}
        for each in gc.get_objects() if traced else ():
            if type(each) is types.FunctionType and each not in compiled:
                code = traced.get(each.__code__.co_filename, {}).get(_identity(each.__code__))
                if code is not None and HOOK in each.__globals__:
                    each.__code__ = code

    @property
    def running(self) -> bool:
        return RUN.active

    @property
    def guard(self) -> Any:
        """The guard whose findings `report` includes."""
        return RUN.link.guard

    def resume(self) -> None:
        if not self._started:
            root.start()
            declared.detach()
            self._started = True
        RUN.ledger.start_afresh()
        self._instrument_loaded()
        HOOKED[:] = [True] * len(HOOKED)
        RUN.active = True
        declared.attach(asserts_report=True)

    def pause(self) -> None:
        RUN.go_inert()
        declared.detach()

    def report(self, name: str) -> RunReport:
        """The verdict on one test. It is complete if rows were marked or a score was judged."""
        report = conclude(name)
        if report.holdout is not None and report.holdout.checked:
            return report.replace(incomplete=None)
        if report.incomplete:
            return report.replace(incomplete=f"nothing was marked, and {report.incomplete}")
        return report

    def close(self) -> None:
        tracing.stop()

"""Instrument the code that a script runs through `exec`, `eval`, `runpy` or a loader of its own."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.machinery
import importlib.util
import os
import runpy
import types
import weakref
from pathlib import Path
from typing import Any

from caulk.core.scripts import display_path, read_source
from caulk.core.user_code import is_project_file
from caulk.flow import twins, unknown
from caulk.flow.operation import Op, before, handler
from caulk.flow.operators import returned
from caulk.flow.session import RUN
from caulk.flow.table import entry_for, lookup
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.frames import Frame, ModuleFrame
from caulk.lineage.sites import Site, Unit
from caulk.lineage.values import Lineage
from caulk.record.schema import Reason
from caulk.tracer.instrument import compiler, scopes
from caulk.tracer.instrument.statements import Statements
from caulk.tracer.launch.importer import Loader

_folder = ["."]
_sources: weakref.WeakKeyDictionary[types.CodeType, Any] = weakref.WeakKeyDictionary()
"""What the script compiled each code object from."""


@handler("builtins.compile")
def _compiled(op: Op) -> None:
    if type(op.result) is types.CodeType:
        _sources[op.result] = op.argument(0)


def _own_file(source: Any, name: str) -> Unit | None:
    """The file that `source` is the text of, as in `exec(open("prepare.py").read())`."""
    text = importlib.util.decode_source(source) if type(source) is bytes else source
    for path in (name, RUN.last_script):
        if path and os.path.isfile(path) and read_source(path) == text:
            return compiler.unit_of(display_path(path, _folder[0]), text)
    return None


@functools.lru_cache(maxsize=256)
def _instrumented(
    site: Site, source: Any, name: str, mode: str, *, shares_names: bool
) -> tuple[types.CodeType | None, Frame]:
    """There is no code for a literal, which reads no name and so needs no hook."""
    text = source.lstrip(" \t") if type(source) is str and mode == "eval" else source
    tree: Any = ast.parse(text, name, mode)
    frame = site.frame if shares_names else ModuleFrame()
    if mode == "eval" and not scopes.read_names([tree]):
        return None, frame
    compiler.remember_plain(compile(tree, name, mode, dont_inherit=True))
    unit = _own_file(source, name)
    rewriter = Statements(unit or site.unit, scopes.Scope(frame=frame), 0)
    rewriter.fixed_line = 0 if unit else site.line
    if isinstance(tree, ast.Expression):
        value = rewriter.expr(tree.body)
        leave = rewriter.site(value, operands=[rewriter.operand(value)])
        value = rewriter.hook("leave", leave, value, value)
        tree = ast.fix_missing_locations(ast.Expression(value))
    else:
        tree = rewriter.module(tree)
    if unit:
        RUN.files.add(name)
        RUN.units[name] = unit
    flags = twins.users_frame().f_code.co_flags & compiler.FUTURES
    return compile(tree, name, mode, flags, dont_inherit=True), frame


def _reaches_hooks(namespace: Any) -> bool:
    """They are among the usual builtins."""
    given = namespace.get("__builtins__", builtins) if type(namespace) is dict else builtins
    return given is builtins or given is vars(builtins)


@before("builtins.exec", "builtins.eval")
def _with_hooks(op: Op) -> None:
    source, name = op.argument(0), "<string>"
    if type(source) is types.CodeType:
        if "__caulk__" in source.co_names:
            return
        name, source = source.co_filename, _sources.get(source)
    namespace = op.argument(2) or op.argument(1)
    if type(source) not in (str, bytes) or not _reaches_hooks(op.argument(1)):
        if op.name == "exec":
            RUN.lose(op.site, "code that exec() ran untraced", Reason.UNKNOWN_CODE)
        return
    shares_names = namespace is None or namespace is twins.users_frame().f_globals
    try:
        with compiler.quietly():
            code, frame = _instrumented(op.site, source, name, op.name, shares_names=shares_names)
    except (SyntaxError, ValueError):
        # The call itself will say so.
        return
    if not shares_names and (entry := entry_for(namespace)):
        # Its names are the items of that dict.
        frame.current = entry.slots = entry.slots or {}
    if code is not None:
        op.run = functools.partial(op.function, code, *op.args[1:], **op.kwargs)


@handler("builtins.exec", "builtins.eval")
def _evaluated(op: Op) -> Lineage | None:
    if op.name == "eval" and op.run is None:
        return unknown.call(op)
    text = op.inputs[0]
    lineage = returned(op)[1] or lookup(op.result)
    op.fresh = False
    return decided(lineage, decisions_in(text.learned)) if text else lineage


@handler("_frozen_importlib_external.spec_from_file_location")
@handler("_frozen_importlib_external.SourceFileLoader")
def _loading_by_path(op: Op) -> None:
    loader = getattr(op.result, "loader", op.result)
    if type(loader) is importlib.machinery.SourceFileLoader and is_project_file(loader.path):
        loader.__class__ = Loader
        vars(loader)["start_folder"] = _folder[0]


def patch(folder: str) -> None:
    """`runpy.run_path` asks no loader, and reads the file itself."""
    _folder[0] = folder
    original = vars(runpy)["_get_code_from_file"]

    @functools.wraps(original)
    def _get_code_from_file(*args: Any) -> Any:
        found, path = original(*args), os.fsdecode(args[-1])
        if not (RUN.active and path.endswith(".py") and is_project_file(path)):
            return found
        source = importlib.util.decode_source(Path(path).read_bytes())
        with compiler.quietly():
            code = compiler.compile_traced(source, path, display_path(path, folder))
        # Before Python 3.12 the file's name comes with it.
        return (code, *found[1:]) if type(found) is tuple else code

    vars(runpy)["_get_code_from_file"] = _get_code_from_file
    RUN.undo.append(lambda: vars(runpy).update(_get_code_from_file=original))

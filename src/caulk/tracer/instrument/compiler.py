"""Compile the user's source with hooks in it, and keep the way back to the plain code."""

from __future__ import annotations
import __future__

import ast
import contextlib
import re
import sys
import types
import warnings
from collections.abc import Iterator

from caulk.flow.session import RUN
from caulk.lineage.sites import Site, Unit
from caulk.record.schema import Reason
from caulk.tracer.instrument.scopes import Scope
from caulk.tracer.instrument.statements import Statements

FUTURES = __future__.annotations.compiler_flag


def unit_of(file: str, source: str, cell: int | None = None) -> Unit:
    return Unit(file, cell, re.split(r"\r\n|\r|\n", source))


def nested_codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_codes(constant)


def remember_plain(code: types.CodeType) -> None:
    for each in nested_codes(code):
        RUN.plain.setdefault((each.co_filename, each.co_qualname, each.co_firstlineno), []).append(
            each
        )


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Room for deep trees, and none of the warnings that the plain code has given already."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 6000)
    # `catch_warnings` would make Python show again each warning that it shows only once.
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    ignore = ("ignore", None, Warning, None, 0)
    filters.insert(0, ignore)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(ignore)
        sys.setrecursionlimit(limit)


def rewrite(tree: ast.Module, unit: Unit, scope: Scope, offset: int = 0) -> ast.Module:
    """`offset` lines of `unit` come before the first line of `tree`."""
    rewriter = Statements(unit, scope, offset)
    with quietly():
        if RUN.is_quick:
            from caulk.tracer.quick import probes

            rewritten = probes.around(rewriter.module, tree, unit, offset)
        else:
            rewritten = rewriter.module(tree)
    for line in rewriter.too_deep[:1]:
        RUN.lose(Site(unit, line), "an expression nested too deeply", Reason.LIMIT)
    return rewritten


def compile_traced(source: str, path: str, shown: str, preamble: int = 0) -> types.CodeType:
    """Raises and warns as `compile` does. Code that defeats the rewriter runs untraced.

    The first `preamble` lines are not in the file that is `shown`.
    """
    plain = compile(source, path, "exec", dont_inherit=True)
    scope, unit = Scope(), unit_of(shown, source.split("\n", preamble)[-1])
    try:
        with quietly():
            tree = rewrite(ast.parse(source, path), unit, scope, -preamble)
            code = compile(tree, path, "exec", dont_inherit=True)
    except Exception as error:
        RUN.fault(error, Site(unit, 1))
        return plain
    RUN.files.add(path)
    RUN.units[path] = unit
    remember_plain(plain)
    return code

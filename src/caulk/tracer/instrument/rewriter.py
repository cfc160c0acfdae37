"""What the rewriters of expressions and of statements share: sites, and calls of hooks.

The input tree is never changed, since plain twins share its nodes.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

from caulk.lineage.frames import Operand
from caulk.lineage.sites import Site, Unit
from caulk.tracer.instrument.scopes import Scope

HOOK = "__caulk__"
SPARE = "__caulk_spare__"
"""The same object, among the builtins only."""
N = TypeVar("N", bound=ast.AST)


def changed(node: N, **fields: Any) -> N:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


class Rewriter:
    fixed_line = 0
    """For code that has no file of its own, the line that runs it."""

    def __init__(self, unit: Unit, scope: Scope, offset: int) -> None:
        self.offset = offset
        self.unit = unit
        self.scope = scope
        self.guards: tuple[Site, ...] = ()
        self.class_name = ""
        self.depth = 0
        self._numbers = itertools.count()
        self.too_deep: list[int] = []
        """The lines of the expressions that were left plain for their depth."""

    @contextlib.contextmanager
    def within(self, **fields: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(saved)

    def site(self, node: ast.AST, **fields: Any) -> Site:
        line = self.fixed_line or getattr(node, "lineno", 1) + self.offset
        site = Site(self.unit, line, self.guards, self.scope.frame)
        site.number = next(self._numbers)
        for name, value in fields.items():
            setattr(site, name, value)
        return site

    def hook(self, name: str, site: Site, at: ast.AST, *args: ast.expr, **more: Any) -> ast.Call:
        function = ast.Attribute(ast.Name(HOOK, ast.Load()), name, ast.Load())
        call = ast.Call(function, [ast.Constant(site.index), *args], more.get("keywords", []))
        vars(call)["site"] = site
        for node in (call, function, function.value, call.args[0]):
            ast.copy_location(node, at)
        # A hook's name that spanned lines would move the call to the last of them.
        function.end_lineno, function.end_col_offset = call.lineno, call.col_offset
        return call

    def hot(self, site: Site, at: ast.AST) -> ast.expr:
        flags = ast.Attribute(ast.Name(HOOK, ast.Load()), "hot", ast.Load())
        return ast.copy_location(ast.Subscript(flags, ast.Constant(site.index), ast.Load()), at)

    def operand(self, node: ast.expr) -> Operand | None:
        """Where the lineage of a rewritten expression's value is found."""
        if isinstance(node, ast.NamedExpr):
            node = node.target
        if isinstance(node, ast.Name):
            return self.scope.slot(node.id)
        site = getattr(node, "site", None)
        return (site.frame, site.index) if site else None

    def mangled(self, name: str) -> str:
        if name.startswith("__") and not name.endswith("__") and self.class_name.lstrip("_"):
            return f"_{self.class_name.lstrip('_')}{name}"
        return name

    def is_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self.scope.owner(node.id).modules

    def pattern(self, target: ast.expr) -> Any:
        """A slot for a name, a list for a tuple of targets, `None` for anything else."""
        if isinstance(target, ast.Name):
            return self.scope.slot(target.id)
        if isinstance(target, ast.Tuple | ast.List):
            return [self.pattern(item) for item in target.elts]
        return None

    def reread(self, target: ast.expr) -> ast.expr:
        """An expression for the values that `target` was just given, in its shape."""
        if isinstance(target, ast.Name):
            return ast.Name(target.id, ast.Load())
        if isinstance(target, ast.Tuple | ast.List):
            return ast.Tuple([self.reread(item) for item in target.elts], ast.Load())
        return ast.Constant(None)

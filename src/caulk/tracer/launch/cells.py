"""Instrument the cells of an IPython shell, for notebook files and live notebooks alike."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from typing import Any

from caulk.core.errors import InputError
from caulk.core.scripts import Cell, display_path, read_notebook
from caulk.core.user_code import is_project_file
from caulk.flow.session import RUN
from caulk.lineage.sites import Site, Unit
from caulk.tracer.instrument import compiler
from caulk.tracer.instrument.expressions import Expressions
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK, changed
from caulk.tracer.instrument.scopes import Scope
from caulk.tracer.launch.script import compile_script

_TIMED = "<timed exec>"
"""The file name under which `%time` compiles."""
_WRAPPED = ("transform_cell", "safe_execfile", "safe_execfile_ipy")


def _compiled(tree: ast.Module, name: str) -> Any:
    with compiler.quietly():
        return compile(tree, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def lines_before(text: str, position: int) -> int:
    """IPython drops the blank lines at the top of the code that it is given."""
    return text.count("\n", 0, len(text) - len(text[position:].lstrip()))


class Cells:
    """Stands among a shell's AST transformers, and watches the value of each cell."""

    def __init__(self, shell: Any, file: str) -> None:
        self.shell = shell
        self.file = file
        self.scope = Scope()
        self.unit: Unit | None = None
        """The cell that is running. Code between cells is a front end's, and stays plain."""
        self._folder = RUN.folder
        self._last: Site | None = None
        self._is_cell = False
        self._raw = ""
        self._name: str | None = None
        self._searched = 0
        self._included: tuple[str, list[Cell]] | None = None
        self._original: dict[str, Callable[..., Any]] = {n: getattr(shell, n) for n in _WRAPPED}
        self._cache = shell.compile.cache
        shell.ast_transformers.append(self)
        shell.compile.cache = self._cached
        for name in _WRAPPED:
            setattr(shell, name, getattr(self, f"_{name}"))

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            self.shell.ast_transformers.remove(self)
        self.shell.compile.cache = self._cache
        for name, original in self._original.items():
            setattr(self.shell, name, original)

    def begin(self, number: int, source: str) -> None:
        self.unit = compiler.unit_of(self.file, source, number)
        self._last, self._is_cell, self._searched = None, True, 0
        self.shell.user_ns[HOOK] = self.shell.user_ns_hidden[HOOK] = HOOKS

    def end(self, value: Any) -> None:
        """The value of a cell's last expression is its output."""
        if value is not None and self._last is not None:
            HOOKS.displayed(self._last.index, value)
        self.unit = self._last = None

    def _transform_cell(self, raw_cell: str) -> Any:
        """All code passes here first, that of magics such as `%%time` too."""
        self._raw, self._name = raw_cell, None
        return self._original["transform_cell"](raw_cell)

    def _cached(self, *args: Any, **kwargs: Any) -> str:
        name: str = self._cache(*args, **kwargs)
        self._name = name
        return name

    def _safe_execfile(self, file: Any, *where: Any, **options: Any) -> Any:
        """`%run` on a script passes no transformer, but it can be made to ask for a compiler."""
        run, own = self._original["safe_execfile"], self.shell.compile
        if self.unit is None or not where or not is_project_file(str(file)):
            return run(file, *where, **options)

        def compile_once(source: bytes, path: Any, mode: str) -> Any:
            self.shell.compile = own
            return compile_script(str(path), display_path(path, self._folder))

        where[0][HOOK] = HOOKS
        self.shell.compile = compile_once
        try:
            return run(file, *where, **{**options, "shell_futures": True})
        finally:
            self.shell.compile = own

    def _safe_execfile_ipy(self, file: Any, **options: Any) -> Any:
        """`%run` on a notebook, or on a script with magics."""
        earlier, cells = self._included, []
        with contextlib.suppress(InputError):
            cells = read_notebook(file)
        self._included = display_path(file, self._folder), cells
        try:
            return self._original["safe_execfile_ipy"](file, **{**options, "shell_futures": True})
        finally:
            self._included = earlier

    def _origin(self, cell: Unit, is_cell: bool) -> tuple[Unit, int]:
        """Where the code at hand stands, and how many lines come before it there."""
        text, code = "\n".join(cell.lines), self._raw.strip().replace("\r\n", "\n")
        if is_cell:
            return cell, lines_before(text, 0)
        if self._included:
            file, cells = self._included
            found = next((each for each in cells if code in each.source), None)
            source = found.source if found else self._raw
            unit = compiler.unit_of(file, source, found.number if found else None)
            return unit, lines_before(source, max(source.find(code), 0))
        start = text.find("%", self._searched)
        position = text.find(code, start) if start >= 0 else -1
        if position >= 0:
            self._searched = position
        else:
            position = max(text.find(code), 0)
        return cell, lines_before(text, position)

    def visit(self, tree: Any) -> Any:
        if self.unit is None or not RUN.active or not isinstance(tree, ast.Module):
            return tree
        is_cell, self._is_cell = self._is_cell, False
        name = self._name or _TIMED
        try:
            plain = _compiled(tree, name)
        except (SyntaxError, ValueError):
            # IPython will say so itself.
            return tree
        try:
            unit, offset = self._origin(self.unit, is_cell)
            rewritten = compiler.rewrite(tree, unit, self.scope, offset)
            if is_cell:
                self._watch_outputs(rewritten, Expressions(unit, self.scope, offset))
            _compiled(rewritten, name)
        except Exception as error:
            RUN.fault(error, Site(self.unit, 1))
            return tree
        RUN.files.add(name)
        RUN.units[name] = unit
        compiler.remember_plain(plain)
        return rewritten

    def _watch_outputs(self, tree: ast.Module, rewriter: Expressions) -> None:
        shows_all = self.shell.ast_node_interactivity == "all"
        for position, node in enumerate(tree.body):
            is_last = position == len(tree.body) - 1
            if isinstance(node, ast.Expr) and (is_last or shows_all):
                site = rewriter.site(node, operands=[rewriter.operand(node.value)])
                if is_last:
                    # A semicolon may yet hide it.
                    self._last = site
                else:
                    shown = rewriter.hook("displayed", site, node, node.value)
                    tree.body[position] = changed(node, value=shown)

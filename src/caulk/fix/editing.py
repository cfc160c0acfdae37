"""One file of the user's, and a list of edits to it that leave the rest as it is."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import libcst as cst
from libcst.metadata import MetadataWrapper, ParentNodeProvider, PositionProvider

from caulk.fix import syntax
from caulk.fix.notebooks import MARK, Notebook
from caulk.fix.syntax import Expression, Node, NoPatchError

Statement = cst.BaseStatement


class Line(Protocol):
    """A finding's location, or a place in the record."""

    @property
    def file(self) -> str: ...
    @property
    def cell(self) -> int | None: ...
    @property
    def line(self) -> int | None: ...


class Source:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        try:
            self._notebook = Notebook(content) if name.lower().endswith(".ipynb") else None
            self.module = cst.parse_module(self._notebook.code if self._notebook else content)
        except (cst.ParserSyntaxError, ValueError) as error:
            raise NoPatchError from error
        wrapper = MetadataWrapper(self.module, unsafe_skip_copy=True)
        self._ranges = wrapper.resolve(PositionProvider)
        self._parents = wrapper.resolve(ParentNodeProvider)
        self.statements = [e for e in syntax.nodes(self.module) if isinstance(e, Statement)]

    def content(self, module: cst.Module) -> bytes:
        return self._notebook.content(module.code) if self._notebook else module.bytes

    def line_of(self, node: Node) -> int:
        return self._ranges[node].start.line

    def number(self, place: Line | None) -> int:
        """The line of `module` for a place in the file."""
        if place is None or place.file != self.name or place.line is None:
            raise NoPatchError
        return place.line + (self._notebook.starts.get(place.cell or 0, 0) if self._notebook else 0)

    def statement(self, place: Line | None) -> Statement:
        """The innermost one at this place."""
        line = self.number(place)
        around = [e for e in self.statements if self.line_of(e) <= line <= self._ranges[e].end.line]
        return syntax.need(around[-1] if around else None)

    def calls(self, place: Line | None, *names: str) -> list[cst.Call]:
        found = syntax.calls(self.statement(place), *names)
        return [call for call in found if self.line_of(call) == self.number(place)]

    def around(self, node: Node) -> Iterator[Statement]:
        """The statements that hold `node`, from itself outwards."""
        while node is not self.module:
            if isinstance(node, Statement):
                yield node
            node = self._parents[node]

    def block(self, statement: Statement) -> list[Statement]:
        """It and its neighbours, without a notebook's markers."""
        body: Sequence[Statement] = self._parents[statement].body  # type: ignore[attr-defined]
        return [each for each in body if not _is_marker(each)]

    def before(self, statement: Statement) -> list[Statement]:
        return [e for e in self.statements if self.line_of(e) < self.line_of(statement)]

    def definition(self, name: str, before: Statement) -> Statement | None:
        """The last line above that assigns `name`."""
        lines = (e for e in self.before(before)[::-1] if isinstance(e, cst.SimpleStatementLine))
        return next((each for each in lines if name in syntax.bound(each)), None)

    def value_of(self, node: Expression, before: Statement) -> Expression:
        """`node`, or what it was last assigned if it is a name."""
        line = self.definition(node.value, before) if isinstance(node, cst.Name) else None
        found = syntax.assignment(line) if line else None
        return found[1] if found and len(found[0]) == 1 else node

    def as_of(self, node: Expression, where: Statement, earlier: Statement) -> str:
        """Code for `node`, which stands in `where`, that already works at an `earlier` line."""
        if isinstance(node, cst.Call) and syntax.called(node) == "fit_transform":
            # Encoded labels stratify as the plain ones do.
            return self.as_of(syntax.need(syntax.argument(node, 0)), where, earlier)
        instead: dict[Node, str] = {}
        for name in syntax.variables(node):
            line = self.definition(name.value, where)
            if line and not self.definition(name.value, earlier):
                if (value := self.value_of(name, where)) is not name:
                    instead[name] = syntax.atom(
                        cst.parse_expression(self.as_of(value, line, earlier))
                    )
                elif not list(syntax.walk(line, cst.ImportAlias)):
                    raise NoPatchError
        code = syntax.text(node, instead)
        return code[1:-1] if node in instead and code[0] == "(" else code


def _is_marker(statement: Statement) -> bool:
    inner = syntax.only(statement)
    return isinstance(inner, cst.Expr) and syntax.base(inner.value) == MARK


class Edit(cst.CSTTransformer):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.instead: dict[Node, str] = {}
        """New code for expressions."""
        self.rewritten: dict[Node, list[str]] = {}
        """What takes the place of whole statements."""
        self.ahead: dict[Node, list[str]] = collections.defaultdict(list)
        self.behind: dict[Node, list[str]] = collections.defaultdict(list)
        self._imports: dict[str, tuple[str, str]] = {}
        self._taken = syntax.names(source.module)
        self._comments: list[cst.EmptyLine] = []

    def new_name(self, wanted: str) -> str:
        options = (wanted if number == 1 else f"{wanted}_{number}" for number in range(1, 1000))
        self._taken.add(name := next(each for each in options if each not in self._taken))
        return name

    def imported(self, module: str, name: str) -> str:
        """The name under which the new code can use this. An empty `name` is the module itself."""
        own = name or module
        others = (
            each
            for each in syntax.walk(self.source.module, cst.ImportFrom)
            if own in syntax.bound(each) and syntax.base(each.module) != module.split(".")[0]
        )
        if any(others):
            own = f"{module.split('.')[0]}_{name}"
        self._imports[own] = module, name
        return own

    def _add_imports(self) -> None:
        source = self.source
        changed = [*self.instead, *self.rewritten, *self.ahead, *self.behind]
        first = [*source.around(min(changed, key=source.line_of))][-1]
        above = [e for e in source.module.body if source.line_of(e) < source.line_of(first)]
        imports = [e for e in above if isinstance(syntax.only(e), cst.Import | cst.ImportFrom)]
        for own, (module, name) in self._imports.items():
            line = f"from {module} import {name}" if name else f"import {module}"
            line += f" as {own}" * (name not in ("", own))
            if not any(own in syntax.bound(each) for each in imports):
                (self.behind[imports[-1]] if imports else self.ahead[first]).insert(0, line)

    def summary(self) -> str:
        """The new code alone, which is the same wherever in the file it has got to."""
        parts = self.instead, self.rewritten, self.ahead, self.behind
        return repr([list(each.values()) for each in parts])

    def content(self) -> bytes:
        if not (self.instead or self.rewritten or self.ahead or self.behind):
            raise NoPatchError
        self._add_imports()
        return self.source.content(self.source.module.visit(self))

    def _parsed(self, codes: Sequence[str]) -> list[Any]:
        config = self.source.module.config_for_parsing
        lines = (
            code.replace("\r\n", "\n").replace("\n", self.source.module.default_newline)
            for code in codes
        )
        return [cst.parse_statement(each, config) for each in lines]

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if original_node in self.instead:
            code = self.instead[original_node]
            return cst.parse_expression(code, self.source.module.config_for_parsing)
        if not isinstance(original_node, Statement):
            return updated_node
        # The comments above a statement stay where they are, whatever becomes of it.
        leading, self._comments = [*self._comments, *updated_node.leading_lines], []
        own = [updated_node.with_changes(leading_lines=())]
        if original_node in self.rewritten:
            own = self._parsed(self.rewritten[original_node])
        if not own:
            self._comments, leading = leading, []
        blank = next((at for at, line in enumerate(leading) if line.comment), len(leading))
        ahead = self._parsed(self.ahead.get(original_node, ()))
        for lines, above in ((ahead, leading[:blank]), (own, leading[blank * bool(ahead) :])):
            if lines:
                lines[0] = lines[0].with_changes(leading_lines=[*above, *lines[0].leading_lines])
        found = [*ahead, *own, *self._parsed(self.behind.get(original_node, ()))]
        if len(found) == 1:
            # An `elif` must stay a single statement.
            return found[0]
        return cst.FlattenSentinel(found) if found else cst.RemoveFromParent()

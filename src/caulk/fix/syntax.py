"""Questions about the user's code, as LibCST has parsed it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

import libcst as cst

N = TypeVar("N", bound=cst.CSTNode)
Node = cst.CSTNode
Expression = cst.BaseExpression

_BLANK = cst.Module([])
_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.List)


class NoPatchError(Exception):
    """The code does not have the shape that this repair needs."""


def need(value: N | None) -> N:
    if value is None:
        raise NoPatchError
    return value


def nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from nodes(child)


def walk(node: Node, kind: type[N]) -> Iterator[N]:
    return (each for each in nodes(node) if isinstance(each, kind))


def variables(node: Node) -> Iterator[cst.Name]:
    """The names in `node`, apart from those of attributes and keywords."""
    if isinstance(node, cst.Name):
        yield node
    is_qualified = isinstance(node, cst.Attribute | cst.Arg)
    for child in [node.value] if is_qualified else node.children:  # type: ignore[attr-defined]
        yield from variables(child)


def names(node: Node) -> set[str]:
    return {each.value for each in variables(node)}


def base(node: Node | None) -> str | None:
    """`df` in `df.drop("y")["a"]`."""
    while isinstance(node, cst.Attribute | cst.Subscript | cst.Call):
        node = node.func if isinstance(node, cst.Call) else node.value
    return node.value if isinstance(node, cst.Name) else None


def called(call: cst.Call) -> str:
    name = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
    return name.value if isinstance(name, cst.Name) else ""


def receiver(call: cst.Call) -> Expression | None:
    return call.func.value if isinstance(call.func, cst.Attribute) else None


def calls(node: Node, *wanted: str) -> list[cst.Call]:
    return [call for call in walk(node, cst.Call) if called(call) in wanted]


def positional(call: cst.Call) -> list[Expression]:
    return [each.value for each in call.args if each.keyword is None and not each.star]


def keywords(call: cst.Call) -> dict[str, Expression]:
    return {each.keyword.value: each.value for each in call.args if each.keyword}


def argument(call: cst.Call, position: int, *spellings: str) -> Expression | None:
    given = positional(call)[position : position + 1]
    return next(iter([*given, *(v for k, v in keywords(call).items() if k in spellings)]), None)


def only(statement: Node) -> Node | None:
    """What a line of one statement holds."""
    is_single = isinstance(statement, cst.SimpleStatementLine) and len(statement.body) == 1
    return statement.body[0] if is_single else None  # type: ignore[attr-defined]


def assignment(statement: Node) -> tuple[list[Expression], Expression] | None:
    """The targets and the value of `a = ...` or `a, b = ...`."""
    inner = only(statement)
    if not isinstance(inner, cst.Assign) or len(inner.targets) > 1:
        return None
    return members(inner.targets[0].target), inner.value


def members(node: Expression) -> list[Expression]:
    is_several = isinstance(node, cst.Tuple | cst.List)
    return [each.value for each in node.elements] if is_several else [node]  # type: ignore[attr-defined]


def _targets(node: Node) -> Iterator[Expression]:
    for each in nodes(node):
        if isinstance(each, cst.AssignTarget | cst.AugAssign | cst.AnnAssign | cst.For):
            yield from members(each.target)


def bound(node: Node) -> set[str]:
    """The names that it assigns or imports."""
    found = {each.value for each in _targets(node) if isinstance(each, cst.Name)}
    aliases = walk(node, cst.ImportAlias)
    return found | {each.evaluated_alias or each.evaluated_name.split(".")[0] for each in aliases}


def written(node: Node) -> set[str]:
    """Those too whose value it changes."""
    changed = [call for call in walk(node, cst.Call) if "inplace" in keywords(call)]
    return bound(node) | {name for each in (*_targets(node), *changed) if (name := base(each))}


def read(node: Node) -> set[str]:
    assigned = [each for each in _targets(node) if isinstance(each, cst.Name)]
    return {each.value for each in variables(node) if not any(each is e for e in assigned)}


def only_shows(statement: Node) -> bool:
    """It prints or draws something, or is the output of a cell."""
    is_plain = isinstance(only(statement), cst.Expr) and not written(statement)
    return is_plain and not any(called(e).startswith("fit") for e in walk(statement, cst.Call))


class _Substitution(cst.CSTTransformer):
    def __init__(self, texts: Mapping[Node, str]) -> None:
        self._texts = texts

    def on_leave(self, original_node: N, updated_node: N) -> N:
        if (new := self._texts.get(original_node)) is None:
            return updated_node
        return cst.parse_expression(new)  # type: ignore[return-value]


def text(node: Node, instead: Mapping[Node, str] | None = None) -> str:
    """Its code, with other code `instead` of some of its expressions."""
    node = node.visit(_Substitution(instead)) if instead else node  # type: ignore[assignment]
    if isinstance(node, cst.BaseStatement):
        node = node.with_changes(leading_lines=())
    return _BLANK.code_for_node(node).rstrip("\r\n")


def atom(node: Expression) -> str:
    """Its code, in a form to which an attribute or a subscript can be added."""
    return text(node) if isinstance(node, _ATOMS) else f"({text(node)})"


def renaming(node: Node, new: Mapping[str, str]) -> dict[Node, str]:
    return {each: new[each.value] for each in variables(node) if each.value in new}


def occurrences(node: Node, new: Mapping[str, str]) -> dict[Node, str]:
    """The expressions in `node` whose code is among the keys of `new`."""
    kinds = (cst.Attribute, cst.Subscript, cst.Call)
    found = (each for each in nodes(node) if isinstance(each, kinds) and text(each) in new)
    return {**renaming(node, new), **{each: new[text(each)] for each in found}}


def with_arguments(call: cst.Call, **new: str | None) -> str:
    """The code of `call` with these keywords. `None` takes one away."""
    kept = [each for each in call.args if not (each.keyword and each.keyword.value in new)]
    given = [text(each.with_changes(comma=cst.MaybeSentinel.DEFAULT)).strip() for each in kept]
    given += [f"{name}={value}" for name, value in new.items() if value is not None]
    return f"{text(call.func)}({', '.join(given)})"

"""polars: a record of each expression, made as the user builds it.

The library's own tree would not say which line built a step, or where a literal came from.
"""

from __future__ import annotations

import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.flow import choices, containers, operators, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import SEQUENCES, Kind, is_a, register_kind
from caulk.flow.operation import Held, Op
from caulk.flow.table import is_empty, lookup
from caulk.libraries.shared.handlers import register
from caulk.lineage.influences import merge_all, spread, upstream
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage, learning

_SPACES = {"String": "str", "DateTime": "dt", "List": "list", "Array": "arr", "Struct": "struct"}
_SPACES |= {"Cat": "cat", "Binary": "bin", "Name": "name"}
NAMESPACES = {f"{kind}NameSpace": prefix for kind, prefix in _SPACES.items()}
_BUILDERS = ["polars.Expr", "polars.When", "polars.ChainedWhen"]
_BUILDERS += [f"polars.Expr{name}" for name in NAMESPACES]

# In these a string names a column. Elsewhere it is a value or an option.
_NAMES_COLUMNS = {"when", "then", "otherwise", "over", "is_between", "clip", "pow", "dot", "filter"}
_NAMES_COLUMNS |= {"sort_by", "min_by", "max_by", "top_k_by", "bottom_k_by", "repeat_by"}
_TAKES_TEXT = frozenset({"lit", "repeat", "field", "sql_expr"})
_RANDOM = frozenset({"shuffle", "sample", "inspect"})


class Node(NamedTuple):
    """One step of an expression. An operand is another step, or the lineage of a literal."""

    name: str
    site: Site
    operands: tuple[Node | Lineage | None, ...] = ()
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}
    repeatable: bool = True
    """Running it again draws nothing at random and calls nothing of the user's."""


def is_expression(value: Any) -> bool:
    return is_instance(value, *_BUILDERS)


def node_of(value: Any, lineage: Lineage | None, site: Site) -> Node:
    """The record of an expression, or of a column's name."""
    if lineage is not None and type(lineage.detail) is Node:
        return lineage.detail
    if is_a(value, str) or (is_instance(value, "polars.Expr") and _is_selection(value)):
        picks = choices.by_key([lineage], site, columns=True)
        return Node("col", site, (learning(picks) if picks else None,), (value,))
    return Node("an expression that was built in untraced code", site, repeatable=False)


def _is_selection(expression: Any) -> bool:
    return bool(expression.meta.is_column_selection())


def flattened(value: Any, lineage: Lineage | None, *, text: bool) -> Iterator[Held]:
    """The expressions in an argument, which may be a list or a generator of them."""
    if lineage is not None and type(lineage.detail) is list:
        # A generator is used up by now, and the tracer kept only the lineage of its objects.
        for each, held in lineage.detail:
            yield each, held if each is not None or held is not None else UNSEEN
    elif is_a(value, SEQUENCES) and any(
        is_expression(each) or (text and is_a(each, str)) for each in value[:64]
    ):
        for each, held in containers.items_of(value, lineage):
            yield from flattened(each, held, text=text)
    elif is_a(value, (types.GeneratorType, map)):
        yield None, UNSEEN
    else:
        yield value, lineage


UNSEEN = Lineage(detail="an item of a generator")


def operand(
    value: Any, lineage: Lineage | None, site: Site, *, text: bool
) -> Node | Lineage | None:
    if lineage is UNSEEN:
        return node_of(None, None, site)
    is_recorded = lineage is not None and type(lineage.detail) is Node
    if is_recorded or is_expression(value) or (text and is_a(value, str)):
        return node_of(value, lineage, site)
    if type(value) is types.FunctionType:
        return _drawn_on(value)
    found = containers.gather(value, lineage, site)
    return None if is_empty(found) else found


def _drawn_on(function: types.FunctionType) -> Lineage | None:
    """What a function for single values can reach. It runs later, on the library's threads."""
    values = [function.__globals__.get(name) for name in function.__code__.co_names]
    values += function.__defaults__ or ()
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            continue
    found = [each for each in map(lookup, values) if each and not each.many_rows]
    learned = upstream(merge_all(spread(each.learned, None) for each in found))
    return learning(learned) if learned else None


def is_repeatable(op: Op) -> bool:
    """Whether the arguments of a call can be evaluated once more, with nothing else changed."""
    for value, lineage in op.arguments():
        if type(value) is dict:
            value, lineage = list(value.values()), None
        for each, held in flattened(value, lineage, text=False):
            if each is None and held is not None:
                return False
            if is_expression(each):
                if not node_of(each, held, op.site).repeatable:
                    return False
            elif _is_code(each):
                return False
    return True


def _is_code(value: Any) -> bool:
    return callable(value) and not is_a(value, type) and not is_expression(value)


def name_of(op: Op) -> str:
    prefix = NAMESPACES.get(type(op.receiver).__name__.removeprefix("Expr"))
    return f"{prefix}.{op.name}" if prefix else op.name


def built(op: Op) -> Lineage | None:
    """The lineage of the expression that a call or an operator has made."""
    is_returned, lineage = operators.returned(op)
    if is_returned:
        return lineage
    if not is_expression(op.result):
        return None if op.receiver is not None else unknown.call(op)
    if is_instance(op.result, "polars.Expr") and _is_selection(op.result):
        return learning(choices.by_key((e for _, e in op.gathered()), op.site, columns=True))
    name, is_function = name_of(op), op.receiver is None and op.function is not op.site.function
    text = name in _NAMES_COLUMNS or (is_function and name not in _TAKES_TEXT)
    found = [] if op.receiver is None else [operand(op.receiver, op.own, op.site, text=False)]
    for position, (value, lineage) in enumerate(op.arguments()):
        is_name = text and position < len(op.args) and not (name == "format" and position == 0)
        pairs = flattened(value, lineage, text=is_name)
        found += [operand(each, held, op.site, text=is_name) for each, held in pairs]
    if name == "when":
        found += [node_of(column, None, op.site) for column in op.kwargs]
    repeatable = (
        op.name not in _RANDOM
        and op.kwargs.get("method") != "random"
        and not (name == "rank" and op.argument(0) == "random")
        and not any(map(_is_code, (*op.args, *op.kwargs.values())))
        and all(each.repeatable for each in found if type(each) is Node)
    )
    return Lineage(detail=Node(name, op.site, tuple(found), op.args, op.kwargs, repeatable))


class _Expression(Kind):
    is_data = False

    def getitem(self, op: Op) -> Lineage | None:
        node = node_of(op.args[0], op.inputs[0], op.site)
        return Lineage(detail=Node("list.get", op.site, (node,), repeatable=node.repeatable))

    def getattr(self, op: Op) -> Lineage | None:
        if not is_expression(op.result):
            return None
        return Lineage(detail=node_of(op.args[0], op.inputs[0], op.site))

    def operated(self, op: Op) -> Lineage | None:
        return built(op)


register_kind(_Expression(), *_BUILDERS)
register(built, (*_BUILDERS, "polars.functions", "polars.selectors"), "*")
register(built, ("polars.Col",), "__call__")

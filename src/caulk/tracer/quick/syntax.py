"""What can be read off a condition, and off the code under it, without running either."""

from __future__ import annotations

import ast
import copy
import enum
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from caulk.lineage.sites import Site
from caulk.tracer.instrument import scopes


class Effect(enum.IntEnum):
    """The most that a block can do to a verdict."""

    NONE = 0
    SHOWS = 1
    STEERS = 2
    """It leaves a loop, sets a flag, a count or a learning rate, or restores weights."""
    UNKNOWN = 3
    TRAINS = 4
    """It may train, score or keep a model."""


_CALLS = {
    Effect.STEERS: r"exit|quit|load|load_state_dict|load_weights|set_weights|zero_grad",
    Effect.TRAINS: r"backward|step|minimize|apply_gradients|(partial_)?fit\w*|\w+_on_batch|train"
    r"|save\w*|dump|deepcopy|state_dict|get_weights|predict\w*|eval|evaluate|no_grad|\w*score",
    Effect.SHOWS: r"p?print\w*|log\w*|debug|info|warn\w*|error|write|flush|close|format|join|item"
    r"|set_(description|postfix)\w*|add_(scalar|text|histogram)s?|str|repr|int|float|round|len"
    r"|range|mean|time|now|strftime|makedirs|mkdir|remove|empty_cache|collect|set_trace|finish",
}
_STEADY_CALLS = re.compile(
    r"len|isinstance|hasattr|getattr|callable|type|get|lower|upper|startswith|endswith|dim"
    r"|is_available|is_initialized|get_rank|get_world_size"
)
"""These change nothing, so we may ask them too."""
_ARITHMETIC = {"int": int, "abs": abs, "min": min, "max": max, "round": round, "range": range}
_FUNCTIONS: dict[str, list[Sequence[ast.stmt]]] = {}
"""The bodies of the user's functions, by their names."""


def remember(function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    _FUNCTIONS.setdefault(function.name, []).append(function.body)


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _is_setting(node: ast.Assign | ast.AugAssign | ast.AnnAssign) -> bool:
    match node.value:
        case ast.Constant() | ast.JoinedStr() | ast.BinOp(right=ast.Constant()) | None:
            return True
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    return bool(re.search(r"(\b|_)(lr|learning_rate|epoch)\W*$", ast.unparse(target)))


def _effect_of_call(name: str, seen: set[str]) -> Effect:
    known = next((effect for effect, names in _CALLS.items() if re.fullmatch(names, name)), None)
    if name not in _FUNCTIONS or known is Effect.TRAINS:
        return known or Effect.UNKNOWN
    if name in seen:
        return Effect.NONE
    seen.add(name)
    inner = max(effect_of(body, seen) for body in _FUNCTIONS[name])
    # A logger of the user's own does much, but none of it to the model.
    return known if known and inner < Effect.TRAINS else inner


def effect_of(block: Sequence[ast.stmt], seen: set[str] | None = None) -> Effect:
    if block and isinstance(block[-1], ast.Raise):
        return Effect.NONE
    found, seen = Effect.NONE, set() if seen is None else seen
    for node in scopes.in_scope(block):
        match node:
            case ast.Call():
                found = max(found, _effect_of_call(_name_of(node), seen))
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign():
                found = max(found, Effect.STEERS if _is_setting(node) else Effect.UNKNOWN)
            case ast.Break() | ast.Continue() | ast.Return():
                found = max(found, Effect.STEERS)
    return found


def is_readable(node: ast.expr) -> bool:
    """It names a value, which can be fetched again without changing anything."""
    match node:
        case ast.Name() | ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return True
        case ast.Attribute(owner):
            return is_readable(owner)
        case ast.Tuple(items):
            return all(map(is_readable, items))
        case ast.Subscript(owner, key):
            return is_readable(owner) and is_readable(key)
        case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
            return is_readable(left) and is_readable(right)
        case ast.Call(function, args, []) if _STEADY_CALLS.fullmatch(_name_of(node)):
            return all(map(is_readable, [function, *args]))
    return False


def _looks_up(node: ast.AST) -> bool:
    """As in `plan[epoch]`, which may be the same for long and then change."""
    match node:
        case ast.Subscript(_, key) | ast.Call(ast.Attribute(_, "get"), [key, *_]):
            return bool(scopes.read_names([key]))
    return False


class Reading:
    """Some expressions, to be read in a frame of the user's."""

    def __init__(self, nodes: Sequence[ast.expr]) -> None:
        self._nodes = nodes
        self.names = scopes.read_names(nodes)

    @functools.cached_property
    def code(self) -> Any:
        return compile(
            "".join(f"({ast.unparse(node)})," for node in self._nodes) or "()", "", "eval"
        )


class Term:
    """A part of a condition with no `and`, `or` or `not`, as a function of the values it names."""

    def __init__(self, node: ast.expr, *, picks: bool = False) -> None:
        self.picks = picks
        """It is no condition, but picks an item from a list or a dict."""
        self.is_formula = True
        self._inputs: list[ast.expr] = []
        if isinstance(node, ast.Subscript) and picks:
            self._formula: ast.expr = ast.Tuple([self._over(node.value), self._over(node.slice)])
        else:
            self._formula = self._over(node)
        self.reading = Reading(self._inputs)
        kinds = (ast.Compare, ast.Call)
        self.plain_names = scopes.read_names(n for n in self._inputs if not isinstance(n, kinds))
        """Those whose own values matter, and not only their types or lengths."""
        self.repeats = any(isinstance(each, ast.Mod) for each in ast.walk(node))

    def _over(self, node: ast.expr) -> ast.expr:
        """`node`, with `values[i]` for each value that it names."""
        new = copy.copy(node)
        match new:
            case ast.Constant():
                pass
            case ast.Tuple() | ast.List() | ast.Set():
                new.elts = [*map(self._over, new.elts)]
            case _ if is_readable(node) and not any(map(_looks_up, ast.walk(node))):
                self._inputs.append(node)
                return ast.Subscript(ast.Name("values"), ast.Constant(len(self._inputs) - 1))
            case ast.Subscript():
                new.value, new.slice = self._over(new.value), self._over(new.slice)
            case ast.Attribute():
                new.value = self._over(new.value)
            case ast.Call(ast.Attribute(owner, "get"), args, []):
                new.func, new.args = (
                    ast.Attribute(self._over(owner), "get"),
                    [*map(self._over, args)],
                )
            case ast.BinOp():
                new.left, new.right = self._over(new.left), self._over(new.right)
            case ast.UnaryOp():
                new.operand = self._over(new.operand)
            case ast.Compare():
                new.left = self._over(new.left)
                new.comparators = [*map(self._over, new.comparators)]
            case ast.Call(ast.Name(name), args, []) if name in _ARITHMETIC:
                new.args = [*map(self._over, args)]
            case _:
                self.is_formula = False
        return new

    @functools.cached_property
    def _function(self) -> Callable[[Sequence[Any]], Any]:
        return eval(f"lambda values: {ast.unparse(self._formula)}", dict(_ARITHMETIC))  # type: ignore[no-any-return]

    def outcome(self, values: Sequence[Any]) -> object:
        """`None` if it cannot be told."""
        try:
            result = self._function(values)
            if not self.picks:
                return bool(result)
            item = result[0][result[1]] if type(result[0]) in (list, tuple, dict) else 0
            return None if isinstance(item, int | float) else id(item)
        except Exception:
            return None


class Condition:
    """That of an `if`, with the two blocks under it, or one that stands in an expression."""

    branch: Site | None = None
    """The tracer's own site for it, which knows whether a score decides it."""

    def __init__(
        self, node: ast.expr, site: Site, arms: Sequence[Sequence[ast.stmt]] = (), **kind: bool
    ) -> None:
        self.site, self.arms = site, arms
        self.terms: list[Term] = []
        self._tree = self._split(node, kind)
        self.models: tuple[set[int], set[int]] = (set(), set())
        """For the `else` and for the body, the trainings during which it has run."""
        self.effect = functools.cache(lambda taken: effect_of(self.arms[taken]))

    def _split(self, node: ast.expr, kind: dict[str, bool]) -> Any:
        match node:
            case ast.BoolOp(operator, values):
                return type(operator), [self._split(each, kind) for each in values]
            case ast.UnaryOp(ast.Not(), operand):
                return ast.Not, [self._split(operand, kind)]
        self.terms.append(Term(node, **kind))
        return self.terms[-1]

    def truth(self, of: Callable[[Term], object], tree: Any = None) -> object:
        """True, False or `None` for unknown, given the same for each term."""
        tree = tree or self._tree
        if type(tree) is Term:
            return of(tree)
        found = [self.truth(of, each) for each in tree[1]]
        if tree[0] is ast.Not:
            return None if found[0] is None else not found[0]
        decisive = tree[0] is ast.Or
        return decisive if decisive in found else None if None in found else not decisive


def conditions_within(statement: ast.stmt, site: Site, *, in_loop: bool) -> Iterator[Condition]:
    """Those in a statement's own expressions, as in `is_last = epoch == 99`."""
    waiting: list[ast.AST] = [statement]
    while waiting:
        node = waiting.pop()
        found = None
        match node:
            case ast.IfExp(test):
                yield Condition(test, site)
                waiting += [node.body, node.orelse]
                continue
            case ast.Compare():
                found = Condition(node, site)
            case ast.Subscript(_, key, ast.Load()) if in_loop and scopes.read_names([key]):
                found = Condition(node, site, picks=True)
        if found and found.terms[0].is_formula:
            yield found
        skipped = (ast.stmt, ast.Lambda, *scopes.COMPREHENSIONS)
        waiting += [each for each in ast.iter_child_nodes(node) if not isinstance(each, skipped)]

"""Put the probes of a quick run into the user's code: in loops, branches, counts and appends.

They go in as `pass` statements, which the rewriter copies into both twins, and then become calls.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.lineage.sites import Site, Unit
from caulk.tracer.instrument import scopes
from caulk.tracer.instrument.rewriter import HOOK
from caulk.tracer.quick import syntax
from caulk.tracer.quick.syntax import Condition, Reading

_DEEPEST_LOOP = 5
"""Each loop with probes takes three of the 20 blocks that Python allows a function."""
_NOT_PROBED = (ast.If, ast.While, ast.Assert, ast.Raise, ast.ClassDef, *scopes.FUNCTIONS)


@dataclass(eq=False)
class Probe:
    site: Site
    conditions: Sequence[tuple[Condition, bool | None]] = ()
    """Each with the arm that leads here."""
    counter: tuple[Reading | None, Any] | None = None
    """The owner and the key of a number that is about to be raised. A variable has no owner."""
    grows: Reading | None = None
    """A list that is about to get an item."""
    uses: int = 0


@dataclass(eq=False)
class LoopProbe(Probe):
    is_while: bool = False
    target: str | None = None
    assigned: frozenset[str] = frozenset()
    traced: Site | None = None
    """The tracer's own site for the loop."""
    has_trained: bool = False


PROBES: dict[int, Any] = {}


def _counter(node: ast.stmt) -> tuple[Reading | None, Any] | None:
    match node:
        case ast.AugAssign(target, ast.Add() | ast.Sub()):
            pass
        case ast.Assign([target], ast.BinOp(old, ast.Add() | ast.Sub())):
            if ast.unparse(target) != ast.unparse(old):
                return None
        case _:
            return None
    match target:
        case ast.Name(name):
            return None, name
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
            return (Reading([owner]), key) if syntax.is_readable(owner) else None
    return None


def _appended_to(node: ast.stmt) -> Reading | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(owner, "append" | "extend"))):
            return Reading([owner]) if syntax.is_readable(owner) else None
    return None


class _Marker:
    def __init__(self, unit: Unit, offset: int) -> None:
        self.unit, self.offset = unit, offset

    def site(self, at: ast.stmt) -> Site:
        return Site(self.unit, at.lineno + self.offset)

    def probe(self, at: ast.stmt, **fields: Any) -> ast.stmt:
        node = ast.copy_location(ast.Pass(), at)
        vars(node)["probe"] = Probe(self.site(at), **fields)
        return node

    def block(self, nodes: list[ast.stmt], depth: int) -> list[ast.stmt]:
        marked = []
        for node in nodes:
            if not isinstance(node, _NOT_PROBED):
                within = syntax.conditions_within(node, self.site(node), in_loop=depth > 0)
                fields = {"counter": _counter(node), "grows": _appended_to(node)}
                if (conditions := [(each, None) for each in within]) or any(fields.values()):
                    marked.append(self.probe(node, conditions=conditions, **fields))
            self.statement(node, depth)
            marked.append(node)
        return marked

    def statement(self, node: Any, depth: int) -> None:
        if isinstance(node, ast.If):
            self.branch(node, depth, [])
            return
        if isinstance(node, scopes.FUNCTIONS):
            syntax.remember(node)
            depth = 0
        elif isinstance(node, ast.For | ast.While):
            depth += 1
            if depth <= _DEEPEST_LOOP:
                self.loop(node)
        for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for name in ("body", "orelse", "finalbody"):
                if hasattr(owner, name):
                    setattr(owner, name, self.block(getattr(owner, name), depth))

    def branch(self, node: ast.If, depth: int, way: list[tuple[Condition, bool]]) -> None:
        condition = Condition(node.test, self.site(node), (node.orelse, node.body))
        vars(node)["condition"] = condition
        taken, passed = [*way, (condition, True)], [*way, (condition, False)]
        node.body = [self.probe(node.body[0], conditions=taken), *self.block(node.body, depth)]
        match node.orelse:
            case [ast.If() as following]:
                self.branch(following, depth, passed)
            case _:
                node.orelse = [self.probe(node, conditions=passed), *self.block(node.orelse, depth)]

    def loop(self, node: ast.For | ast.While) -> None:
        kinds = {type(each) for each in scopes.in_scope(node.body)}
        # The passes of a generator's loop do not nest with those of its caller's.
        if ast.Call in kinds and kinds.isdisjoint((ast.Yield, ast.YieldFrom, ast.Await)):
            probe = LoopProbe(self.site(node), assigned=frozenset(scopes.stored_names([node])))
            if isinstance(node, ast.While):
                probe.is_while, probe.conditions = True, [(Condition(node.test, probe.site), None)]
            else:
                probe.target = getattr(node.target, "id", None)
            vars(node)["probe"] = probe


def _parsed(text: str, probe: Probe, at: ast.AST) -> Any:
    """`ON` is false where the code runs without caulk, or the probe is resting."""
    index = probe.site.index
    PROBES[index] = probe
    [node] = ast.parse(text.format(ON=f"{HOOK}.hot[{index}]", HOOK=HOOK, i=index)).body
    for each in ast.walk(node):
        ast.copy_location(each, at)
    return node


def _site_of(hook: str, node: ast.AST) -> Any:
    calls = (each for each in ast.walk(node) if hasattr(each, "site"))
    return next((vars(e)["site"] for e in calls if vars(e)["func"].attr == hook), None)


def _change_loop(node: ast.For | ast.While, probe: LoopProbe) -> None:
    def parsed(text: str) -> Any:
        return _parsed(text, probe, node.iter if isinstance(node, ast.For) else node.test)

    if isinstance(node.body[0], ast.If):
        probe.traced = probe.traced or _site_of("step", node.body[0].test)
    skip = parsed(f"if {{ON}} and {{HOOK}}.skips({{i}}, {probe.target}): continue")
    attempt = parsed("try: pass\nexcept ({HOOK}.Counted if {ON} else ()): pass")
    attempt.body = node.body
    node.body = [skip, attempt]
    node.orelse = node.orelse and [parsed("if {ON} and {HOOK}.ends({i}): pass"), *node.orelse]
    if isinstance(node, ast.For):
        choice = parsed("{HOOK}.begins({i}, 0) if {ON} else 0").value
        choice.body.args[1] = choice.orelse = node.iter
        node.iter = choice


def _expanded(node: Any) -> ast.stmt:
    probe = getattr(node, "probe", None)
    if probe is None:
        return node  # type: ignore[no-any-return]
    if isinstance(node, ast.Pass):
        return _parsed("if {ON} and {HOOK}.probe({i}): pass", probe, node)  # type: ignore[no-any-return]
    around = _parsed("try: pass\nfinally:\n if {ON} and {HOOK}.ends({i}): pass", probe, node)
    begin = _parsed("if {ON} and {HOOK}.begins({i}, None): pass", probe, node)
    around.body = [begin, node] if probe.is_while else [node]
    return around  # type: ignore[no-any-return]


def _insert(tree: ast.Module) -> None:
    # The twins share statements, and each must be changed only once.
    nodes: dict[int, Any] = {}
    waiting: list[ast.AST] = [tree]
    while waiting:
        if id(node := waiting.pop()) not in nodes and not isinstance(node, ast.expr):
            nodes[id(node)] = node
            waiting += ast.iter_child_nodes(node)
    for each in nodes.values():
        for name in ("body", "orelse", "finalbody"):
            if hasattr(each, name):
                setattr(each, name, [*map(_expanded, getattr(each, name))])
        if hasattr(each, "condition") and (test := _site_of("test", each.test)):
            each.condition.branch = test.owner
        if isinstance(each, ast.For | ast.While) and hasattr(each, "probe"):
            _change_loop(each, vars(each)["probe"])


def around(
    rewrite: Callable[[ast.Module], ast.Module], tree: ast.Module, unit: Unit, offset: int
) -> ast.Module:
    """What `rewrite` makes of `tree`, with probes."""
    tree.body = _Marker(unit, offset).block(tree.body, 0)
    _insert(rewritten := rewrite(tree))
    return rewritten

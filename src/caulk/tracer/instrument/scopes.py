"""What can be read off the syntax: which scope owns a name, and what a block assigns."""

from __future__ import annotations

import ast
import itertools
import sys
from collections.abc import Iterable, Iterator

from caulk.lineage.frames import Frame, ModuleFrame, Operand
from caulk.lineage.sites import Named

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
_OWN_SCOPE = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
_numbers = itertools.count()


class Scope:
    """The names of one module, function, class body or comprehension."""

    def __init__(
        self,
        parent: Scope | None = None,
        names: Iterable[str] = (),
        *,
        frame: Frame | None = None,
        is_class: bool = False,
    ) -> None:
        self.parent = parent
        self.names = set(names)
        self.is_class = is_class
        self.globals: set[str] = set()
        self.modules: set[str] = set()
        """Names that an `import` binds. Their attributes carry no lineage of their own."""
        self.frame: Frame = frame or (parent.frame if parent else ModuleFrame())
        # A class body or a comprehension keeps its names apart in the frame around it.
        self._prefix = f"{next(_numbers)}." if parent and not frame else ""

    def owner(self, name: str) -> Scope:
        scope = self
        while scope.parent is not None:
            is_visible = scope is self or not scope.is_class
            if is_visible and name in scope.names and name not in self.globals:
                break
            scope = scope.parent
        return scope

    def slot(self, name: str) -> Operand:
        owner = self.owner(name)
        return owner.frame, sys.intern(owner._prefix + name)


def in_scope(nodes: Iterable[ast.AST], *, stop: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Every node below `nodes`, without entering functions, classes or the types in `stop`."""
    waiting = list(nodes)[::-1]
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, _OWN_SCOPE + stop):
            waiting += list(ast.iter_child_nodes(node))[::-1]


def stored_names(nodes: Iterable[ast.AST]) -> list[str]:
    found = in_scope(nodes, stop=COMPREHENSIONS)
    names = (n.id for n in found if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return list(dict.fromkeys(names))


def changed_names(nodes: list[ast.stmt]) -> list[str]:
    """The names that a block assigns, stores into, or calls methods on."""
    names = stored_names(nodes)
    for node in in_scope(nodes):
        target: ast.AST | None = None
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            target = node.func
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = node
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            names.append(target.id)
    return list(dict.fromkeys(names))


def counter_names(nodes: list[ast.stmt]) -> list[str]:
    """The names that a block raises by a constant, as in `correct += 1`."""
    names = []
    for node in in_scope(nodes):
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.Constant(int() | float())):
                names.append(name)
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(old), ast.Add(), ast.Constant())):
                names += [name] if name == old else []
    return list(dict.fromkeys(names))


def read_names(nodes: Iterable[ast.AST]) -> list[str]:
    found = (node for top in nodes for node in ast.walk(top))
    return list(dict.fromkeys(node.id for node in found if isinstance(node, ast.Name)))


def named(nodes: Iterable[ast.AST], scope: Scope) -> list[Named]:
    """Each name in a loop, with how it is used."""
    found = [node for top in nodes for node in ast.walk(top)]
    owners = {id(node.value): node for node in found if isinstance(node, ast.Attribute)}
    written: set[int] = set()
    for node in found:
        for target in node.targets if isinstance(node, ast.Assign) else ():
            while isinstance(target, ast.Subscript):
                target = target.value
            written.add(id(target))
    uses: dict[str, list[tuple[str | None, bool]]] = {}
    for node in (each for each in found if isinstance(each, ast.Name)):
        whole: ast.AST = owners.get(id(node), node)
        uses.setdefault(node.id, []).append(
            (getattr(whole, "attr", None), id(whole) not in written)
        )
    listed = []
    for name, pairs in uses.items():
        attributes = {key: is_read for key, is_read in sorted(pairs, key=lambda p: p[1]) if key}
        is_whole = any(key is None for key, _ in pairs)
        is_read = any(each for _, each in pairs)
        listed.append(Named(name, scope.slot(name), is_read, None if is_whole else attributes))
    return listed


def parameters(arguments: ast.arguments) -> list[str]:
    listed = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [arg.arg for arg in (*listed, arguments.vararg, arguments.kwarg) if arg]


def leaves_early(nodes: list[ast.stmt]) -> bool:
    """Whether a block can skip the code after it with `continue` or `return`."""
    return any(isinstance(n, ast.Return) for n in in_scope(nodes)) or any(
        isinstance(node, ast.Continue) for node in in_scope(nodes, stop=LOOPS)
    )


def defines(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, (*FUNCTIONS, ast.ClassDef)) for node in in_scope(nodes))


def may_rebind_globals(node: ast.AST) -> bool:
    names = (getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node))
    return not {"globals", "locals", "vars", "load_session", "load_module"}.isdisjoint(names)


def has_docstring(body: list[ast.stmt]) -> bool:
    match body:
        case [ast.Expr(ast.Constant(str())), *_]:
            return True
    return False


def _collected(arm: list[ast.stmt]) -> set[str]:
    """What an arm adds a row to. To leave the row out of everything counts as one more such."""
    found = set()
    for node in in_scope(arm):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(target))) | ast.Subscript(target, _, ast.Store()):
                found.add(ast.dump(target))
            case ast.Return(None | ast.Constant(None | False) | ast.List([]) | ast.Tuple([])):
                found.add("")
            case ast.Continue() | ast.Break() | ast.Raise() | ast.Yield():
                found.add("")
    return found


def _statements(arm: list[ast.stmt]) -> set[str]:
    return {ast.dump(each) for each in in_scope(arm) if isinstance(each, ast.stmt)}


def chooses_values(node: ast.If) -> bool:
    """Whether its arms compute different values for a row, and do not merely keep or sort rows."""
    if _collected(node.body) != _collected(node.orelse):
        return False
    return not node.orelse or _statements(node.body).isdisjoint(_statements(node.orelse))

"""Rewrite statements. Every function and loop keeps a plain twin of its body."""

from __future__ import annotations

import ast
from typing import Any

from caulk.lineage.frames import Frames
from caulk.lineage.sites import Site
from caulk.tracer.instrument import scopes
from caulk.tracer.instrument.expressions import OPERATORS, Expressions, asked_in_place
from caulk.tracer.instrument.rewriter import HOOK, SPARE, changed
from caulk.tracer.instrument.scopes import Scope


class _Undeclare(ast.NodeTransformer):
    """Take out `global` and `nonlocal`, which may stand only once, before both twins."""

    def __init__(self) -> None:
        self.found: list[ast.Global | ast.Nonlocal] = []

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        self.found.append(node)
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (*scopes.FUNCTIONS, ast.ClassDef, ast.expr)):
            return node
        # On a copy: the twin of an enclosing function still needs the declarations.
        lists = {name: value[:] for name, value in ast.iter_fields(node) if isinstance(value, list)}
        return super().generic_visit(changed(node, **lists))


def _reinstall(at: ast.stmt) -> ast.stmt:
    hook = ast.Attribute(ast.Name(SPARE, ast.Load()), "reinstall", ast.Load())
    statement = ast.copy_location(ast.If(ast.Call(hook, [], []), [ast.Pass()], []), at)
    vars(statement)["reinstalls"] = True
    return statement


class Statements(Expressions):
    loop: Site | None = None
    rebinds = False
    """The module has a statement that may write over our global, as restoring a session does."""

    def module(self, tree: ast.Module) -> ast.Module:
        self.rebinds = scopes.may_rebind_globals(tree)
        body = self.body(tree.body)
        if body and hasattr(body[-1], "reinstalls"):
            # The last expression of a notebook's cell must stay last.
            body.pop()
        return ast.fix_missing_locations(changed(tree, body=body))

    def body(self, nodes: list[ast.stmt], twin: Any = None) -> list[ast.stmt]:
        """The body of a module, class or function. `twin` makes the test between its twins."""
        start = int(scopes.has_docstring(nodes))
        undeclare = _Undeclare()
        rest = [undeclare.visit(node) for node in nodes[start:]]
        for declaration in undeclare.found:
            self.scope.names -= set(declaration.names)
            if isinstance(declaration, ast.Global):
                self.scope.globals |= set(declaration.names)
        declarations = undeclare.found if self.scope.parent else []
        if twin and rest:
            test = twin()
            rest = [ast.copy_location(ast.If(test, self.block(rest), rest), rest[0])]
        else:
            rest = self.block(rest)
        return [*nodes[:start], *declarations, *rest]

    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        with self.within(guards=self.guards):
            for node in nodes:
                rewrite = getattr(self, f"_{type(node).__name__}", None)
                rewritten += rewrite(node) if rewrite else [node]
                if self.rebinds and not self.scope.is_class and scopes.may_rebind_globals(node):
                    rewritten.append(_reinstall(node))
        return rewritten

    def after(self, name: str, site: Site, at: ast.AST, *args: ast.expr) -> ast.stmt:
        # Not an expression statement, whose value a notebook would show.
        return ast.copy_location(ast.If(self.hook(name, site, at, *args), [ast.Pass()], []), at)

    def _Import(self, node: ast.Import) -> list[ast.stmt]:
        names = {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        self.scope.modules |= names
        self.scope.names |= names - self.scope.globals
        return [node]

    def _Expr(self, node: ast.Expr) -> list[ast.stmt]:
        return [self.children(node)]

    def _Assert(self, node: ast.Assert) -> list[ast.stmt]:
        """It opens no decision, though a guard counts it as a branch."""
        value = self.expr(node.test)
        site = self.site(node, operands=[self.operand(value)])
        if isinstance(node.test, ast.Tuple):
            return [node]
        test = asked_in_place(self.hook("asserted", site, node.test, value), node.test)
        return [changed(node, test=test)]

    def _Delete(self, node: ast.Delete) -> list[ast.stmt]:
        if not any(isinstance(target, ast.Name) for target in node.targets):
            return [node]
        return [node, self.release(node)]

    def release(self, at: ast.AST, **fields: Any) -> ast.stmt:
        """Let go of the user's objects here, since plain Python would free them now."""
        return self.after("release", self.site(at, **fields), at)

    def _Return(self, node: ast.Return) -> list[ast.stmt]:
        leaving = self._leaving(node) if self.loop and len(self.guards) > 1 else []
        if node.value is None:
            return [*leaving, node]
        value = self.expr(node.value)
        site = self.site(node, operands=[self.operand(value)])
        return [*leaving, changed(node, value=self.hook("leave", site, node.value, value))]

    def _leaving(self, node: ast.stmt) -> list[ast.stmt]:
        return [self.after("stop", self.site(node, owner=self.loop), node)]

    def _Break(self, node: ast.Break) -> list[ast.stmt]:
        return [*self._leaving(node), node] if self.loop else [node]

    def _target(self, node: ast.expr, assignment: Site) -> tuple[ast.expr, Any]:
        """The rewritten target and its pattern. A store is observed just before it happens.

        No hook holds the container by then, or pandas would miss a chained assignment.
        """
        if isinstance(node, ast.Tuple | ast.List):
            pairs = [self._target(item, assignment) for item in node.elts]
            return changed(node, elts=[new for new, _ in pairs]), [each for _, each in pairs]
        if not isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Name):
                self.scope.owner(node.id).modules.discard(node.id)
            return node, self.pattern(node)
        site = self.site(node, name=assignment.name)
        if isinstance(node, ast.Attribute):
            owner = self.expr(node.value)
            site.operands, site.pattern = [self.operand(owner)], self.mangled(node.attr)
            return changed(node, value=self.hook("store", site, node, owner)), site
        owner, key = self.noted(site, node.value), self.expr(node.slice)
        site.operands = [*site.operands, self.operand(key)]
        return changed(node, value=owner, slice=self.hook("store", site, node, key)), site

    def _Assign(self, node: ast.Assign | ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [node]
        value = self.expr(node.value)
        site = self.site(node, operands=[self.operand(value)])
        originals = node.targets if isinstance(node, ast.Assign) else [node.target]
        pairs = [self._target(target, site) for target in originals]
        site.pattern = [pattern for _, pattern in pairs]
        site.local = self.scope.parent is not None and all(
            self.scope.owner(name) is self.scope for name in scopes.stored_names(originals)
        )
        value = self.hook("bind", site, node.value, value)
        if isinstance(node, ast.AnnAssign):
            return [changed(node, target=pairs[0][0], value=value)]
        new: list[ast.stmt] = [changed(node, targets=[t for t, _ in pairs], value=value)]
        if any(isinstance(pattern, list) for pattern in site.pattern):
            values = ast.Tuple([self.reread(target) for target in originals], ast.Load())
            new.append(self.after("bound", site, node, values))
        return new

    _AnnAssign = _Assign

    def _AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        name = "i" + OPERATORS[type(node.op)].rstrip("_")
        if isinstance(node.target, ast.Name):
            old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target)
            value = self.operation(node, name, old, self.expr(node.value))
            site = self.site(node, operands=[self.operand(value)])
            site.pattern = [self.pattern(node.target)]
            site.local = self.scope.owner(old.id) is self.scope and self.scope.parent is not None
            assign = ast.Assign([node.target], self.hook("bind", site, node, value))
            return [ast.copy_location(assign, node)]
        target, site = self._target(node.target, self.site(node, name=name))
        change = self.expr(node.value)
        site.receiver = self.operand(change)
        new = changed(node, target=target, value=self.hook("augment", site, node.value, change))
        return [new, self.after("augmented", site, node)]

    def _branch(self, node: ast.If | ast.While, arms: list[ast.stmt]) -> Site:
        return self.site(
            node,
            targets=[self.scope.slot(name) for name in scopes.stored_names(arms)],
            counters=[self.scope.slot(name) for name in scopes.counter_names(arms)],
        )

    def _If(self, node: ast.If, head: Site | None = None) -> list[ast.stmt]:
        arms = node.body + node.orelse
        branch = self._branch(node, arms)
        branch.owner = head or branch
        branch.name = "choice" if scopes.chooses_values(node) else ""
        test = self.test(node.test, branch)
        before = self.guards
        self.guards = (*before, branch)
        body = self.block(node.body)
        if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            with self.within(guards=self.guards):
                orelse = self._If(node.orelse[0], branch.owner)
        else:
            orelse = self.block(node.orelse)
        if not scopes.leaves_early(arms):
            self.guards = before
        return [changed(node, test=test, body=body, orelse=orelse)]

    def _twins(self, node: ast.For | ast.While, loop: Site, values: ast.expr) -> list[ast.stmt]:
        loop.names = scopes.read_names(node.body)
        head = [node.test] if isinstance(node, ast.While) else []
        loop.reads = scopes.named([*head, *node.body], self.scope)
        loop.targets = [self.scope.slot(name) for name in scopes.changed_names(node.body)]
        loop.counters = [self.scope.slot(name) for name in scopes.stored_names([node])]
        loop.can_cool = not scopes.defines(node.body)
        with self.within(loop=loop):
            body = self.block(node.body)
        at = node.body[0]
        test = ast.BoolOp(ast.And(), [self.hot(loop, at), self.hook("step", loop, at, values)])
        return [ast.copy_location(ast.If(test, body, node.body), at)]

    def _For(self, node: ast.For) -> list[ast.stmt]:
        items = self.expr(node.iter)
        loop = self.site(node, operands=[self.operand(items)], pattern=self.pattern(node.target))
        loop.last_line = 0 if self.fixed_line or self.offset else node.end_lineno or 0
        with self.within(guards=(*self.guards, loop)):
            body = self._twins(node, loop, self.reread(node.target))
        items = self.hook("iterate", loop, node.iter, items)
        new = changed(node, iter=items, body=body, orelse=self.block(node.orelse))
        return [new, self.release(node, owner=loop)]

    def _While(self, node: ast.While) -> list[ast.stmt]:
        loop = self.site(node, name="while")
        branch = self._branch(node, node.body)
        branch.name = "while"
        test = ast.IfExp(self.hot(loop, node.test), self.test(node.test, branch), node.test)
        ast.copy_location(test, node.test)
        with self.within(guards=(*self.guards, branch)):
            body = self._twins(node, loop, ast.Constant(None))
        loop.names = [*loop.names, *scopes.read_names([node.test])]
        new = changed(node, test=test, body=body, orelse=self.block(node.orelse))
        begin = self.after("iterate", loop, node.test, ast.Constant(None))
        return [begin, new, self.release(node, owner=loop)]

    def _AsyncFor(self, node: ast.AsyncFor) -> list[ast.stmt]:
        with self.within(loop=None):
            body = self.block(node.body)
        return [changed(node, body=body, orelse=self.block(node.orelse))]

    def _With(self, node: ast.With | ast.AsyncWith) -> list[ast.stmt]:
        items = [changed(item, context_expr=self.expr(item.context_expr)) for item in node.items]
        return [changed(node, items=items, body=self.block(node.body))]

    _AsyncWith = _With

    def _Try(self, node: ast.Try | ast.TryStar) -> list[ast.stmt]:
        blocks = {name: self.block(getattr(node, name)) for name in ("body", "orelse", "finalbody")}
        handlers = [
            changed(each, body=[self.release(each, name="except"), *self.block(each.body)])
            for each in node.handlers
        ]
        return [changed(node, handlers=handlers, **blocks)]

    _TryStar = _Try

    def _Match(self, node: ast.Match) -> list[ast.stmt]:
        cases = []
        for case in node.cases:
            guards, guard = self.guards, case.guard
            if guard is not None:
                branch = self.site(guard)
                guards, guard = (*guards, branch), self.test(guard, branch)
            with self.within(guards=guards):
                cases.append(changed(case, guard=guard, body=self.block(case.body)))
        return [changed(node, subject=self.expr(node.subject), cases=cases)]

    def _decorator(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Call):
            factory = self.hook("decorate", self.site(node, literal=True), node.func, node.func)
            return changed(node, func=factory)
        return self.hook("decorate", self.site(node), node, node)

    def _FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
        decorators = [self._decorator(each) for each in node.decorator_list]
        names = [*scopes.parameters(node.args), *scopes.stored_names(node.body)]
        scope = Scope(self.scope, names, frame=Frames.new())
        with self.within(scope=scope, guards=(), loop=None):
            site = self.site(node, name=node.name, names=scopes.read_names(node.body))
            site.can_cool = not scopes.defines(node.body)
            body = self.body(node.body, lambda: self.enter(node, node.args, site))
        return [changed(node, args=self.defaults(node.args), body=body, decorator_list=decorators)]

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        names = scopes.stored_names(node.body)
        scope = Scope(self.scope, names, is_class=True)
        with self.within(scope=scope, guards=(), loop=None, class_name=node.name):
            body = self.body(node.body)
        # A metaclass may record every name that a class body looks up, unless it is a global.
        body.insert(scopes.has_docstring(body), ast.copy_location(ast.Global([HOOK]), node))
        site = self.site(node, names=names, targets=[scope.slot(name) for name in names])
        decorators = [self._decorator(each) for each in node.decorator_list]
        made = self.after("defined", site, node, ast.Name(node.name, ast.Load()))
        return [changed(node, body=body, decorator_list=decorators), *([made] if names else [])]

"""Rewrite expressions.

An operation becomes `done(site, call(site, f, a)())`. The first hook returns a partial, so the
operation itself runs from the user's frame: `super()`, `df.query("@x")`, warnings and tracebacks
all see the frame and the position that they would see without us.
"""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Sequence
from typing import Any

from caulk.lineage.frames import Frames
from caulk.lineage.sites import Site
from caulk.tracer.instrument import scopes
from caulk.tracer.instrument.rewriter import N, Rewriter, changed
from caulk.tracer.instrument.scopes import Scope

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod",
    ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and_",
    ast.BitOr: "or_", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_DEEPEST = 200
"""Each level becomes three, and Python's compiler refuses trees that are too deep."""
_FRAME_READERS = frozenset({"super", "locals", "globals", "dir", "breakpoint", "get_ipython"})


def _is_constant(node: ast.expr | None) -> bool:
    match node:
        case None | ast.Constant() | ast.UnaryOp(_, ast.Constant()):
            return True
        case ast.Tuple(items) | ast.List(items):
            return all(map(_is_constant, items))
        case ast.Slice(lower, upper, step):
            return all(map(_is_constant, (lower, upper, step)))
    return False


def _at_attribute(node: N, attribute: ast.Attribute) -> N:
    """Python reports a method in a chain over several lines at the line of its name."""
    if attribute.lineno != attribute.end_lineno:
        start = max((attribute.end_col_offset or 0) - len(attribute.attr), 0)
        vars(node).update(lineno=attribute.end_lineno, col_offset=start)
    return node


def asked_in_place(value: ast.expr, test: ast.expr) -> ast.expr:
    """Python 3.11 blames an ambiguous truth on the comparison, but only if it can see one."""
    if sys.version_info >= (3, 12) or not isinstance(test, ast.Compare):
        return value
    truth = ast.copy_location(ast.IfExp(value, ast.Constant(True), ast.Constant(False)), test)
    return ast.copy_location(ast.Compare(truth, [ast.Is()], [ast.Constant(True)]), test)


class Expressions(Rewriter):
    def expr(self, node: ast.expr) -> ast.expr:
        if _is_constant(node) or isinstance(node, ast.Name):
            return node
        if self.depth >= _DEEPEST:
            self.too_deep.append(node.lineno + self.offset)
            return node
        rewrite = getattr(self, f"_{type(node).__name__}", self.children)
        self.depth += 1
        result: ast.expr = rewrite(node)
        self.depth -= 1
        return result

    def children(self, node: N) -> N:
        def each(value: Any) -> Any:
            if isinstance(value, list):
                return [each(item) for item in value]
            return self.expr(value) if isinstance(value, ast.expr) else value

        return changed(node, **{name: each(value) for name, value in ast.iter_fields(node)})

    def operation(self, node: ast.AST, name: str, *operands: ast.expr, **fields: Any) -> ast.Call:
        """`operands` are already rewritten."""
        function = getattr if name == "getattr" else getattr(operator, name)
        found = [self.operand(each) for each in operands]
        site = self.site(node, name=name, function=function, operands=found, **fields)
        thunk = ast.copy_location(
            ast.Call(self.hook("operate", site, node, *operands), [], []), node
        )
        if isinstance(node, ast.Attribute):
            self._move(site, _at_attribute(thunk, node))
        return self.hook("done", site, node, thunk)

    def _move(self, site: Site, to: ast.expr) -> None:
        site.line = self.fixed_line or to.lineno + self.offset

    def noted(self, site: Site, node: ast.expr) -> ast.expr:
        """Evaluate `node` in place, and let `site` see its value."""
        value = self.expr(node)
        position = len(site.operands)
        site.operands = [*site.operands, self.operand(value)]
        return self.hook("note", site, node, ast.Constant(position), value)

    def _BinOp(self, node: ast.BinOp) -> ast.expr:
        return self.operation(
            node, OPERATORS[type(node.op)], self.expr(node.left), self.expr(node.right)
        )

    def _UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self.operation(node, OPERATORS[type(node.op)], self.expr(node.operand))

    def _Compare(self, node: ast.Compare) -> ast.expr:
        kind = type(node.ops[0])
        if kind in (ast.Is, ast.IsNot):
            return self.children(node)
        if len(node.ops) == 1 and kind in OPERATORS:
            left, right = self.expr(node.left), self.expr(node.comparators[0])
            return self.operation(node, OPERATORS[kind], left, right)
        site = self.site(node, name="contains" if kind in (ast.In, ast.NotIn) else "eq")
        left, *rest = (self.noted(site, each) for each in (node.left, *node.comparators))
        return self.hook("compared", site, node, changed(node, left=left, comparators=rest))

    def _Attribute(self, node: ast.Attribute) -> ast.expr:
        if self.is_module(node) and isinstance(node.value, ast.Name):
            return node
        name = ast.Constant(self.mangled(node.attr))
        return self.operation(node, "getattr", self.expr(node.value), name)

    def _Subscript(self, node: ast.Subscript) -> ast.expr:
        value, key = self.expr(node.value), self.expr(node.slice)
        first = node.slice.elts[0] if getattr(node.slice, "elts", None) else node.slice  # type: ignore[attr-defined]
        return self.operation(node, "getitem", value, key, literal=_is_constant(first))

    def _Slice(self, node: ast.Slice) -> ast.expr:
        bounds = self.children(node)
        found = [b and self.operand(b) for b in (bounds.lower, bounds.upper, bounds.step)]
        return self.hook("display", self.site(node, operands=found), node, bounds)

    def _Tuple(self, node: ast.Tuple | ast.List) -> ast.expr:
        if not any(isinstance(item, ast.Starred) for item in node.elts):
            new = self.children(node)
            found = [self.operand(item) for item in new.elts]
            return self.hook("display", self.site(node, operands=found), node, new)
        starred = ["*" if isinstance(item, ast.Starred) else None for item in node.elts]
        site = self.site(node, keywords=starred)
        items = [
            changed(item, value=self.noted(site, item.value))
            if isinstance(item, ast.Starred)
            else self.noted(site, item)
            for item in node.elts
        ]
        return self.hook("joined", site, node, changed(node, elts=items))

    _List = _Tuple

    def _Dict(self, node: ast.Dict) -> ast.expr:
        if not node.keys:
            return node
        if None in node.keys:
            site = self.site(node, name="dict")
            values = [self.noted(site, value) for value in node.values]
            return self.hook("joined", site, node, changed(node, values=values))
        new = self.children(node)
        found = [self.operand(value) for value in new.values]
        return self.hook("display", self.site(node, operands=found), node, new)

    def _JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        site = self.site(node, name="format")
        values = [
            changed(part, value=self.noted(site, part.value))
            if isinstance(part, ast.FormattedValue)
            else part
            for part in node.values
        ]
        new = changed(node, values=values)
        return self.hook("joined", site, node, new) if site.operands else node

    def _NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        value = self.expr(node.value)
        pattern = self.scope.slot(node.target.id)
        site = self.site(node, operands=[self.operand(value)], pattern=[pattern])
        return changed(node, value=self.hook("bind", site, node, value))

    def _Yield(self, node: ast.Yield) -> ast.expr:
        if node.value is None:
            return node
        value = self.expr(node.value)
        site = self.site(node, operands=[self.operand(value)], literal=True)
        return changed(node, value=self.hook("leave", site, node.value, value))

    def _Await(self, node: ast.Await) -> ast.expr:
        return self.hook("awaited", self.site(node), node, self.children(node))

    def _Call(self, node: ast.Call) -> ast.expr:
        function, site = node.func, self.site(node)
        if isinstance(function, ast.Name) and function.id in _FRAME_READERS:
            return node
        if isinstance(function, ast.Attribute):
            match function.value:
                case ast.Call(ast.Name("get_ipython")) if function.attr.endswith("_magic"):
                    # The code of a magic is the cell's own, and not a library's callback.
                    return node
            site.name = function.attr
            if not self.is_module(function) and _must_stay_native(node, function):
                return self._native_call(node, function, site)
            owner = function.value if self.is_module(function) else self.expr(function.value)
            site.receiver = self.operand(owner)
            callee: ast.expr = changed(function, value=owner)
        else:
            callee = self.expr(function)
            site.receiver = self.operand(callee)
        args, keywords = self._arguments(node, site, note_all=False)
        is_method_call = "*" not in site.keywords and "**" not in site.keywords
        if is_method_call:
            begin = self.hook("call", site, node, callee, *args, keywords=keywords)
        else:
            unpack = self.hook("unpacking", site, node, callee)
            begin = ast.copy_location(ast.Call(unpack, args, keywords), node)
        thunk = ast.copy_location(ast.Call(begin, [], []), node)
        if isinstance(function, ast.Attribute) and is_method_call:
            is_imported = isinstance(function.value, ast.Name) and self.is_module(function)
            if not is_imported:
                self._move(site, _at_attribute(thunk, function))
        return self.hook("done", site, node, thunk)

    def _arguments(
        self, node: ast.Call, site: Site, *, note_all: bool
    ) -> tuple[list[ast.expr], list[ast.keyword]]:
        def argument(value: ast.expr, keyword: str | None) -> ast.expr:
            site.keywords = [*site.keywords, keyword]
            if note_all or keyword in ("*", "**"):
                return self.noted(site, value)
            value = self.expr(value)
            site.operands = [*site.operands, self.operand(value)]
            return value

        args = [
            changed(arg, value=argument(arg.value, "*"))
            if isinstance(arg, ast.Starred)
            else argument(arg, None)
            for arg in node.args
        ]
        return args, [changed(k, value=argument(k.value, k.arg or "**")) for k in node.keywords]

    def _native_call(self, node: ast.Call, function: ast.Attribute, site: Site) -> ast.expr:
        owner = self.expr(function.value)
        site.receiver = self.operand(owner)
        callee = changed(function, value=self.hook("receive", site, function.value, owner))
        args, keywords = self._arguments(node, site, note_all=True)
        call = changed(node, func=callee, args=args, keywords=keywords)
        return self.hook("called", site, node, call)

    def test(self, node: ast.expr, branch: Site, *, first: bool = True) -> ast.expr:
        """A condition. Each operand reports alone, so that none is asked for its truth twice."""
        if isinstance(node, ast.BoolOp):
            values = [
                self.test(v, branch, first=first and not i) for i, v in enumerate(node.values)
            ]
            return changed(node, values=values)
        if (
            isinstance(node, ast.UnaryOp)
            and isinstance(node.op, ast.Not)
            and branch.name != "value"
        ):
            return changed(node, operand=self.test(node.operand, branch, first=first))
        value = self.expr(node)
        site = self.site(node, operands=[self.operand(value)], owner=branch, literal=first)
        value = self.hook("test", site, node, value)
        return value if branch.name == "value" else asked_in_place(value, node)

    def _BoolOp(self, node: ast.BoolOp) -> ast.expr:
        site = self.site(node, name="value")
        return self.hook("tested", site, node, self.test(node, site))

    def _IfExp(self, node: ast.IfExp) -> ast.expr:
        branch = self.site(node, name="choice")
        test = self.test(node.test, branch)
        with self.within(guards=(*self.guards, branch)):
            arms = [self.expr(node.body), self.expr(node.orelse)]
            site = self.site(node, operands=[self.operand(arm) for arm in arms])
        body, orelse = (
            self.hook("arm", site, node, ast.Constant(i), a) for i, a in enumerate(arms)
        )
        new = changed(node, test=test, body=body, orelse=orelse)
        vars(new)["site"] = site
        return new

    def enter(self, node: ast.AST, arguments: ast.arguments, site: Site) -> ast.expr:
        """The test that picks a function's instrumented body over its twin."""
        site.pattern = scopes.parameters(arguments)
        values = [ast.Name(name, ast.Load()) for name in site.pattern]
        return ast.BoolOp(
            ast.And(), [self.hot(site, node), self.hook("enter", site, node, *values)]
        )

    def defaults(self, arguments: ast.arguments) -> ast.arguments:
        """They are computed where the function is defined, as in `def centre(x, at=X.mean())`."""
        by_keyword = [each and self.expr(each) for each in arguments.kw_defaults]
        by_position = [self.expr(each) for each in arguments.defaults]
        return changed(arguments, defaults=by_position, kw_defaults=by_keyword)

    def _Lambda(self, node: ast.Lambda) -> ast.expr:
        scope = Scope(self.scope, scopes.parameters(node.args), frame=Frames.new())
        with self.within(scope=scope, guards=()):
            site = self.site(node, name="<lambda>", names=scopes.read_names([node.body]))
            test = self.enter(node, node.args, site)
            value = self.expr(node.body)
            leave = self.site(node, operands=[self.operand(value)])
            body = ast.IfExp(test, self.hook("leave", leave, node.body, value), node.body)
        return changed(node, args=self.defaults(node.args), body=ast.copy_location(body, node.body))

    def _ListComp(self, node: Any) -> ast.expr:
        if any(clause.is_async for clause in node.generators):
            return node  # type: ignore[no-any-return]
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        whole = self.site(node, name=type(node).__name__, names=scopes.read_names([node]))
        first = self.expr(node.generators[0].iter)
        own = scopes.stored_names(clause.target for clause in node.generators)
        inner = [*results, *node.generators[0].ifs, *node.generators[1:]]
        whole.reads = [each for each in scopes.named(inner, self.scope) if each.name not in own]
        first_operand = self.operand(first)
        clauses = []

        def twin(traced: ast.expr, plain: ast.expr) -> ast.expr:
            return ast.copy_location(ast.IfExp(self.hot(whole, plain), traced, plain), plain)

        with self.within(scope=Scope(self.scope, own), guards=()):
            for position, clause in enumerate(node.generators):
                items = self.expr(clause.iter) if position else first
                found = [self.operand(items) if position else first_operand]
                loop = self.site(clause.iter, operands=found, owner=whole, literal=not position)
                loop.pattern = self.pattern(clause.target)
                loop.name = "column" if _takes_a_field(results[-1], clause.target) else ""
                items = self.hook("iterate", loop, clause.iter, items)
                step = self.hook("step", loop, clause.iter, self.reread(clause.target))
                always = ast.copy_location(ast.Constant(True), clause.iter)
                tests = [twin(ast.BoolOp(ast.Or(), [step, always]), always)]
                for condition in clause.ifs:
                    branch = self.site(condition)
                    tests.append(twin(self.test(condition, branch), condition))
                    self.guards = (*self.guards, branch)
                items = twin(items, clause.iter) if position else items
                clauses.append(changed(clause, iter=items, ifs=tests))
            values = [self.expr(result) for result in results]
            site = self.site(node, operands=[self.operand(values[-1])], owner=whole)
            values[-1] = self.hook("element", site, results[-1], values[-1])
            values = [twin(*pair) for pair in zip(values, results, strict=True)]
        fields = ("key", "value") if isinstance(node, ast.DictComp) else ("elt",)
        new = changed(node, generators=clauses, **dict(zip(fields, values, strict=True)))
        return self.hook("gathered", whole, node, new)

    _SetComp = _DictComp = _GeneratorExp = _ListComp


def _takes_a_field(result: ast.expr, target: ast.expr) -> bool:
    """As in `row["age"] for row in rows`, or `age for age, label in rows`."""
    if isinstance(target, ast.Tuple):
        return isinstance(result, ast.Name) and result.id in scopes.stored_names([target])
    record = result.value if isinstance(result, ast.Subscript | ast.Attribute) else None
    return isinstance(record, ast.Name) and record.id == getattr(target, "id", None)


def _must_stay_native(call: ast.Call, method: ast.Attribute) -> bool:
    """Calls that look at the reference count of their receiver, which a partial would raise."""
    if method.attr == "resize":
        return True
    if any(isinstance(arg, ast.Starred) for arg in call.args):
        return False
    keywords: Sequence[str | None] = [keyword.arg for keyword in call.keywords]
    if None in keywords:
        return False
    chained = isinstance(method.value, ast.Subscript | ast.Attribute)
    updates = method.attr == "update" and isinstance(method.value, ast.Subscript)
    return chained and ("inplace" in keywords or updates)

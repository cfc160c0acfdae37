"""Move a transformer or a sampler to after the split, or into a pipeline under cross-validation."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Statement
from caulk.fix.repairs.case import FOLDERS, Case
from caulk.fix.syntax import Node, NoPatchError, text
from caulk.record import schema

_LEARNING = ("fit", "fit_transform", "fit_resample")
_APPLYING = (*_LEARNING, "transform")
_WRAPPING = ("DataFrame", "Series", "array", "asarray", "copy")


def _leaking(case: Case) -> list[Statement]:
    if any(isinstance(leak.cause, schema.Statistic) for leak in case.leaks):
        raise NoPatchError
    places = [
        leak.judged.score.copied if isinstance(leak.cause, schema.Fit) else leak.cause.place
        for leak in case.leaks
        if leak.cause
    ]
    return sorted({case.source.statement(place) for place in places}, key=case.source.line_of)


def _step_in(line: Statement) -> cst.Call | None:
    found = [call for call in syntax.calls(line, *_APPLYING) if syntax.receiver(call)]
    if len(found) > 1:
        raise NoPatchError
    return found[0] if found else None


def _targets(line: Statement) -> Sequence[Node]:
    return (syntax.assignment(line) or ((), None))[0]


class _Chain:
    """The lines that lead from the leaking steps to the `data` that is split, at the line `end`."""

    def __init__(self, case: Case, end: Statement, data: Sequence[Node]) -> None:
        self.lines: list[Statement] = []
        self.roots: dict[str, str] = {}
        """For each name that holds a step's outcome, the code of the data as it was before."""
        self.steps: dict[str, None] = {}
        self.has_sampler = self.picks_columns = False
        self._source, leaking = case.source, _leaking(case)
        block, wanted = case.source.block(end), {n for each in data for n in syntax.names(each)}
        if any(each not in block[: block.index(end)] for each in leaking):
            raise NoPatchError
        needed: list[Statement] = []
        for line in block[block.index(leaking[0]) : block.index(end)][::-1]:
            fitted = {syntax.base(call) for call in syntax.calls(line, "fit")}
            if line in leaking or (syntax.written(line) | fitted) & wanted:
                needed.insert(0, line)
                wanted |= syntax.read(line)
        for line in needed:
            if syntax.calls(line, "get_support"):
                self.picks_columns = True
            elif line in leaking or syntax.read(line) & {*self.roots, *self.steps}:
                self._add(line)
            elif syntax.written(line) & {n for e in self.lines for n in syntax.read(e)}:
                raise NoPatchError

    def _add(self, line: Statement) -> None:
        if not isinstance(line, cst.SimpleStatementLine):
            raise NoPatchError
        self.lines.append(line)
        targets = _targets(line)
        if call := _step_in(line):
            self._add_step(call, targets)
            return
        roots = {self.roots[name] for name in syntax.read(line) if name in self.roots}
        if len(roots) != 1 or len(targets) != 1 or not isinstance(targets[0], cst.Name):
            raise NoPatchError
        self.roots[targets[0].value] = roots.pop()

    def _add_step(self, call: cst.Call, targets: Sequence[Node]) -> None:
        name, data = syntax.called(call), syntax.positional(call)
        if name in _LEARNING:
            owner = targets[0] if name == "fit" and targets else syntax.receiver(call)
            self.steps[text(syntax.need(owner))] = None
        self.has_sampler |= name == "fit_resample"
        if not data or len(targets) > 1 + (name == "fit_resample"):
            raise NoPatchError
        roots = [self.roots.get(syntax.base(each) or "") or text(each) for each in data]
        for target, root, given in zip(targets if name != "fit" else (), roots, data, strict=False):
            table = syntax.base(target) or ""
            if not isinstance(target, cst.Name):
                # `X[columns] = step.fit_transform(X[columns])`
                if table != syntax.base(given):
                    raise NoPatchError
                root = self.roots.get(table, table)
            self.roots[table] = root

    def other_uses(self, users: Sequence[Node]) -> list[Statement]:
        """The later lines that read a step's outcome, outside `users`."""
        source, inside = self._source, {e for user in users for e in syntax.variables(user)}
        return [
            line
            for line in source.statements
            if isinstance(line, cst.SimpleStatementLine) and line not in self.lines
            if source.line_of(line) > source.line_of(self.lines[0])
            if any(e.value in self.roots and e not in inside for e in syntax.variables(line))
        ]

    def for_side(self, line: Statement, sides: Mapping[str, str], applied: str = "") -> str:
        """`line` for the rows of one side. The step `applied` is not fitted again."""
        new = {name: sides[root] for name, root in self.roots.items() if root in sides}
        instead = syntax.renaming(line, new)
        if call := _step_in(line):
            instead |= syntax.occurrences(call, sides)
            if applied:
                instead[call] = f"{applied}.transform({text(call.args[0].value, instead)})"
        return text(line, instead)


def _named(case: Case, step: str) -> str:
    """`standard_scaler` for `preprocessing.StandardScaler()`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", step.partition("(")[0].rpartition(".")[2])
    return case.edit.new_name("_".join(words).lower() or "step")


def after_the_split(case: Case) -> str:
    source, edit = case.source, case.edit
    if (following := case.next_split(_leaking(case)[0])) is None:
        raise NoPatchError
    split = following[1]
    chain = _Chain(case, split.statement, split.arrays)
    used = [text(each) for each in split.arrays if syntax.names(each) & chain.roots.keys()]
    if chain.picks_columns or not used or not chain.roots.keys() >= set(used):
        raise NoPatchError
    roots = [chain.roots.get(text(each), text(each)) for each in split.arrays]
    others, is_rebound = chain.other_uses([split.call]), chain.roots.keys() <= set(roots)
    only_shown = all(
        syntax.only_shows(line) and source.line_of(line) < source.line_of(split.statement)
        for line in others
    )
    # Other lines may need the transformed table. A resampled one has the same columns as before.
    if others and not (chain.has_sampler or (is_rebound and only_shown)):
        raise NoPatchError
    edit.instead |= syntax.renaming(split.call, chain.roots)
    train, test = (dict(zip(roots, side, strict=True)) for side in (split.train, split.test))
    moved = edit.behind[split.statement]
    for line in chain.lines:
        call, fitted = _step_in(line), chain.for_side(line, train)
        name = syntax.called(call) if call else ""
        step = text(syntax.need(syntax.receiver(call))) if call else ""
        if name == "fit_transform" and not step.isidentifier():
            moved.append(f"{(own := _named(case, step))} = {step}")
            fitted, step = fitted.replace(step, own, 1), own
        moved.append(fitted)
        if name not in ("fit", "fit_resample") and isinstance(line, cst.SimpleStatementLine):
            comment = text(line.trailing_whitespace)
            moved.append(chain.for_side(line, test, step).removesuffix(comment))
        if not others or chain.roots.keys() & roots:
            edit.rewritten[line] = []
    return "Split first, then fit the step on the training rows only"


def _is_whole_step(line: Statement, chain: _Chain) -> bool:
    """A pipeline can stand for it. A step on some of the columns would need more."""
    targets, value = syntax.assignment(line) or ((), None)
    if not all(isinstance(each, cst.Name) for each in targets):
        return False
    if call := _step_in(line):
        data = call.args[0].value
        is_plain = value is None or value is call
        return is_plain and (
            isinstance(data, cst.Name) or text(data) in chain.roots.values() or not targets
        )
    is_wrapped = isinstance(value, cst.Call) and syntax.called(value) in _WRAPPING
    return is_wrapped or isinstance(value, cst.Name)


def into_a_pipeline(case: Case) -> str:
    source, edit, first = case.source, case.edit, _leaking(case)[0]
    places = {leak.judged.score.place for leak in case.leaks}
    found = {call for place in places for call in source.calls(place, *FOLDERS)}
    folds = sorted(found, key=source.line_of)
    around = source.around(folds[0]) if folds else iter(())
    end = syntax.need(next((each for each in around if each in source.block(first)), None))
    data = [syntax.need(syntax.argument(call, 1, "X")) for call in folds]
    labels = filter(None, (syntax.argument(call, 2, "y") for call in folds))
    chain = _Chain(case, end, [*data, *labels])
    if not all(_is_whole_step(line, chain) for line in chain.lines):
        raise NoPatchError
    roots = dict(chain.roots)
    if chain.picks_columns or chain.other_uses(folds):
        raw = {root: edit.new_name(f"{root}_raw") for root in roots.values() if root in roots}
        edit.ahead[first] += [f"{name} = {root}" for root, name in raw.items()]
        roots = {name: raw.get(root, root) for name, root in roots.items()}
    else:
        edit.rewritten |= {line: [] for line in chain.lines}
    library = "imblearn" if chain.has_sampler else "sklearn"
    make = edit.imported(f"{library}.pipeline", "make_pipeline")
    for call, table in zip(folds, data, strict=True):
        model = syntax.need(syntax.argument(call, 0, "estimator"))
        edit.instead |= syntax.renaming(call, roots)
        edit.instead[model] = f"{make}({', '.join(chain.steps)}, {text(model)})"
        if chain.picks_columns and isinstance(table, cst.Subscript):
            edit.instead[table] = text(table.value)
        elif text(table) not in roots:
            raise NoPatchError
    return "Put the step in a pipeline, so that each fold fits it on its own training rows"

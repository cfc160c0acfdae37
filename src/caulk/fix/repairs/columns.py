"""Repairs of the table itself: columns that give the label away, and rows that are there twice."""

from __future__ import annotations

import json

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Statement
from caulk.fix.repairs.case import FOLDERS, Case, Split
from caulk.fix.syntax import Expression, NoPatchError, atom, text
from caulk.record import schema


def _strings(node: cst.CSTNode) -> list[str]:
    return [str(each.evaluated_value) for each in syntax.walk(node, cst.SimpleString)]


def leave_out_own_row(case: Case) -> str:
    def windowed(node: cst.CSTNode) -> list[Expression]:
        found = map(syntax.receiver, syntax.calls(node, "rolling", "expanding", "ewm"))
        return [each for each in found if each and not syntax.calls(each, "groupby")]

    # The finding names one of the windows over the label, and there are often several.
    labels = {text(each) for each in windowed(case.cause_line())}
    for column in (each for each in windowed(case.source.module) if text(each) in labels):
        case.edit.instead[column] = f"{atom(column)}.shift(1)"
    return "End the window at the row before"


def _features(case: Case) -> tuple[Expression, Statement]:
    """The table of features, where it is split or else where it is fitted."""
    source, score = case.source, case.leaks[0].judged.score
    if score.cross_validated:
        call = syntax.need(next(iter(source.calls(score.place, *FOLDERS)), None))
        return syntax.need(syntax.argument(call, 1, "X")), next(source.around(call))
    split = Split.of(source.statement(score.split)) if score.split else None
    if split and len(split.arrays) > 1:
        return split.arrays[0], split.statement
    call = case.calls_at(score.fits[0].influence.place)[0]
    return syntax.need(syntax.argument(call, 0, "X")), next(source.around(call))


def _leaking_columns(case: Case) -> list[str]:
    found = [name for leak in case.leaks for name in leak.columns]
    for leak in (each for each in case.leaks if not each.columns):
        targets, _ = syntax.assignment(case.source.statement(leak.finding.locations[0])) or ((), 0)
        labels = (a.label for a in leak.judged.failed if isinstance(a, schema.LabelInFeatures))
        found += [name for each in targets for name in _strings(each)] or filter(None, labels)
    if not found:
        raise NoPatchError
    return list(dict.fromkeys(found))


def drop_columns(case: Case) -> str:
    source, edit, names = case.source, case.edit, _leaking_columns(case)
    node, line = _features(case)
    done = f"Leave {', '.join(names)} out of the features"
    # Go back through `X = scaler.fit_transform(X)` and the like, to where columns are picked.
    for _ in range(8):
        if (value := source.value_of(node, line)) is not node:
            node, line = value, syntax.need(source.definition(text(node), line))
        elif isinstance(node, cst.Attribute) and node.attr.value == "values":
            node = node.value
        elif isinstance(node, cst.Call) and syntax.called(node).endswith(
            ("transform", "array", "scale")
        ):
            node = syntax.need(syntax.argument(node, 0))
        elif isinstance(node, cst.Call) and syntax.called(node) in ("to_numpy", "copy", "astype"):
            node = syntax.need(syntax.receiver(node))
        else:
            break
    if isinstance(node, cst.Subscript) and isinstance(index := node.slice[-1].slice, cst.Index):
        listed = source.value_of(index.value, line)
        if isinstance(listed, cst.List) and set(names) <= set(_strings(listed)):
            kept = (text(e) for e in syntax.members(listed) if not set(_strings(e)) & set(names))
            edit.instead[listed] = f"[{', '.join(kept)}]"
            return done
    if isinstance(node, cst.Call) and syntax.called(node) == "drop":
        dropped = syntax.need(syntax.argument(node, 0, "columns", "labels"))
        if isinstance(dropped, cst.List | cst.SimpleString):
            more = (json.dumps(name, ensure_ascii=False) for name in names)
            edit.instead[dropped] = f"[{', '.join([*map(text, syntax.members(dropped)), *more])}]"
            return done
    if isinstance(node, cst.Call) and syntax.called(node).startswith("read_"):
        node, _ = _features(case)
    edit.instead[node] = f"{atom(node)}.drop(columns={json.dumps(names, ensure_ascii=False)})"
    return done


def drop_duplicates(case: Case) -> str:
    """They go just before the features and the labels are taken from their common table."""
    source, score = case.source, case.leaks[0].judged.score
    if score.cross_validated:
        call = syntax.need(next(iter(source.calls(score.place, *FOLDERS)), None))
        arrays, line = syntax.positional(call)[1:3], next(source.around(call))
    else:
        split = case.split_of_score()
        arrays, line = list(split.arrays), split.statement
    wanted, first = [syntax.names(each) for each in arrays], line
    for earlier in [line, *source.block(line)[: source.block(line).index(line)][::-1]]:
        for at, names in enumerate(wanted):
            if earlier is not line and syntax.bound(earlier) & names:
                wanted[at], first = names - syntax.bound(earlier) | syntax.read(earlier), earlier
        defined = ((name, source.definition(name, first)) for name in set.intersection(*wanted))
        if tables := [name for name, at in defined if at and syntax.assignment(at)]:
            table = min(tables)
            case.edit.ahead[first].append(f"{table} = {table}.drop_duplicates(ignore_index=True)")
            return "Drop the duplicate rows before the split"
    raise NoPatchError

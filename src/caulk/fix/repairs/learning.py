"""Leave a fit or a statistic where it is, and give it the training rows only."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Statement
from caulk.fix.repairs.case import MODEL_SELECTION, SPLITTER, Case, Split, rows_of
from caulk.fix.syntax import Expression, Node, NoPatchError, atom, text
from caulk.record.replay import Argument

_DATA = ("pandas", "array", "sparse", "list")
_REORDERING = ("sample", "shuffle", "sort_values", "sort_index")
_COMMENT = "# The rows are split first, so that nothing is learned from the test rows.\n"

Training = Callable[[str, str], str]
"""Gives the code for the training rows of some data, from its code and its form."""


def _data_of(case: Case, call: cst.Call) -> list[tuple[Expression, Argument]]:
    """What `call` learns from."""
    seen, owner = case.seen(call), syntax.receiver(call)
    if owner is not None and (groups := syntax.calls(owner, "groupby")):
        return _data_of(case, groups[0])[:1]
    if owner is not None and seen.receiver and seen.receiver.form in _DATA:
        return [(owner, seen.receiver)]
    given = zip((each.value for each in call.args), seen.arguments, strict=True)
    found = [(node, each) for node, each in given if each.form in _DATA]
    if not found:
        raise NoPatchError
    return [pair for pair in found if pair[1].length == found[0][1].length]


def _by_group(call: cst.Call, instead: dict[Node, str], training: Training) -> str:
    """`transform` gives each row its group's figure. One without training rows gets the overall."""
    owner, figure = syntax.need(syntax.receiver(call)), syntax.need(syntax.argument(call, 0))
    grouping = syntax.calls(owner, "groupby")[0]
    frame, key = (
        syntax.need(syntax.receiver(grouping)),
        syntax.need(syntax.argument(grouping, 0, "by")),
    )
    if not (isinstance(figure, cst.SimpleString) and isinstance(key, cst.SimpleString | cst.Name)):
        raise NoPatchError
    name, column = str(figure.evaluated_value), text(owner, {grouping: atom(frame)})
    overall = "0" if name in ("count", "size", "sum") else f"{training(column, 'pandas')}.{name}()"
    return f"{atom(frame)}[{text(key)}].map({text(owner, instead)}.{name}()).fillna({overall})"


def _restrict(case: Case, call: cst.Call, training: Training) -> None:
    data, name = _data_of(case, call), syntax.called(call)
    instead: dict[Node, str] = {node: training(atom(node), each.form) for node, each in data}
    if name == "fit_transform":
        fitted = text(
            call, {**instead, call.func: f"{text(syntax.need(syntax.receiver(call)))}.fit"}
        )
        case.edit.instead[call] = f"{fitted}.transform({text(data[0][0])})"
    elif name == "transform":
        case.edit.instead[call] = _by_group(call, instead, training)
    else:
        case.edit.instead |= instead


def _split_first(case: Case, first: Statement, split: Split, calls: list[cst.Call]) -> Training:
    source, edit = case.source, case.edit
    data, seen = _data_of(case, calls[0])[0]
    table = syntax.base(data) or ""
    defined = source.definition(table, first)
    # In `np.log(df.price)` the first name is not that of the table.
    if defined is None or any(syntax.walk(defined, cst.ImportAlias)):
        table = source.as_of(data, next(source.around(data)), first)
    options = "".join(
        f", {name}={source.as_of(value, split.statement, first)}"
        for name, value in syntax.keywords(split.call).items()
    )
    block, forms = source.block(first), case.forms(split)
    between = block[block.index(first) : block.index(split.statement)]
    lengths = {each.length for call in calls for _, each in _data_of(case, call)} | {
        forms[0].length
    }
    if (forms[0].length or 0) > (seen.length or 0):
        raise NoPatchError
    splitter = edit.imported(MODEL_SELECTION, SPLITTER)
    if len(lengths) == 1 and not any(syntax.calls(line, *_REORDERING) for line in between):
        train, test = edit.new_name("train_rows"), edit.new_name("test_rows")
        count = f"{table}.shape[0]" if seen.form == "sparse" else f"len({table})"
        edit.ahead[first].append(f"{_COMMENT}{train}, {test} = {splitter}(range({count}){options})")
        edit.rewritten[split.statement] = case.dealt_by_rows(split, train, test)
        return lambda code, form: rows_of(code, form, train)
    # Rows are dropped or moved on the way to the split, so they must be known by their labels.
    if any(each.form != "pandas" for each in (seen, *forms)):
        raise NoPatchError
    train, test = edit.new_name("train_index"), edit.new_name("test_index")
    edit.ahead[first].append(f"{_COMMENT}{train}, {test} = {splitter}({table}.index{options})")

    def labelled(code: str, side: str) -> str:
        return f"{code}.loc[{side}.intersection({code}.index, sort=False)]"

    edit.rewritten[split.statement] = [
        f"{name} = {labelled(atom(array), side)}"
        for array, *names in zip(split.arrays, split.train, split.test, strict=True)
        for name, side in zip(names, (train, test), strict=True)
    ]
    return lambda code, _: labelled(code, train)


def _leading_rows(case: Case, first: Statement) -> Training:
    """The training rows are cut off with a slice, as in `train = data[:size]`."""
    source, fits = case.source, case.leaks[0].judged.score.fits
    places = [getattr(hit.influence, "picked", None) for hit in fits]
    for line in (source.statement(place) for place in places if place):
        for found in syntax.walk(line, cst.Slice):
            if found.upper and (found.lower is None or text(found.lower) == "0"):
                end = source.as_of(found.upper, line, first)
                return lambda code, form: rows_of(code, form, f":{end}")
    raise NoPatchError


def learn_from_training_rows(case: Case) -> str:
    source = case.source
    calls = sorted({c for place in case.causes for c in case.calls_at(place)}, key=source.line_of)
    first = next(source.around(calls[0]))
    if following := case.next_split(first):
        training = _split_first(case, *following, calls)
    else:
        training = _leading_rows(case, first)
    for call in calls:
        _restrict(case, call, training)
    done = "Learn from the training rows only, and apply the result to all"
    if any(leak.is_target_encoding for leak in case.leaks):
        done += (
            ". Each training row's encoding still includes its own label, which can harm the "
            "model: out-of-fold values, as from scikit-learn's TargetEncoder, may score higher"
        )
    return done


def _namesake(case: Case, call: cst.Call, leaking: list[cst.Call]) -> cst.Call:
    """The same step on the training rows: the nearest one that differs only in its data."""
    source, name = case.source, syntax.called(call)

    def shape(each: cst.Call) -> tuple[str, object]:
        data = _data_of(case, each)[0][0]
        rest = text(data, syntax.renaming(data, {syntax.base(data) or "": "_"}))
        return rest, getattr(case.seen(each).receiver, "form", None)

    names = ("fit", "fit_transform") if name.startswith("fit") else (name,)
    others = [each for each in syntax.calls(source.module, *names) if each not in leaking]
    for other in sorted(others, key=lambda e: abs(source.line_of(e) - source.line_of(call) + 0.4)):
        try:
            if shape(other) == shape(call):
                return other
        except NoPatchError:
            continue
    raise NoPatchError


def reuse_the_training_step(case: Case) -> str:
    source, edit = case.source, case.edit
    calls = [*dict.fromkeys(call for place in case.causes for call in case.calls_at(place))]
    hoisted: dict[str, str] = {}
    for call in calls:
        other, name, line = (
            _namesake(case, call, calls),
            syntax.called(call),
            next(source.around(call)),
        )
        first = min(line, next(source.around(other)), key=source.line_of)
        if not name.startswith("fit"):
            if text(other) not in hoisted:
                hoisted[text(other)] = edit.new_name(f"train_{name}")
                edit.ahead[first].append(f"{hoisted[text(other)]} = {text(other)}")
            same = (
                e for e in syntax.calls(next(source.around(other)), name) if text(e) == text(other)
            )
            edit.instead |= dict.fromkeys([call, *same], hoisted[text(other)])
            continue
        owner = syntax.need(syntax.receiver(other))
        if isinstance(owner, cst.Call):
            edit.instead[owner] = edit.new_name("transformer")
            edit.ahead[first].append(f"{edit.instead[owner]} = {text(owner)}")
        step = edit.instead.get(owner, text(owner))
        if name == "fit_transform":
            edit.instead[call] = f"{step}.transform({text(_data_of(case, call)[0][0])})"
        elif text(line).partition("#")[0].strip() != text(call):
            edit.instead[call] = step
        else:
            own = text(syntax.need(syntax.receiver(call)))
            edit.rewritten[line] = [f"{own} = {step}"] * (own != step)
    return "Apply what was learned from the training rows to the test rows"

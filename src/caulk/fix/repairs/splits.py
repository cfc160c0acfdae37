"""Split by group or by time, in place of at random."""

from __future__ import annotations

import json

from caulk.fix import syntax
from caulk.fix.repairs.case import FOLDERS, MODEL_SELECTION, SPLITTER, Case
from caulk.fix.syntax import NoPatchError, atom, text

_SIZES = ("test_size", "train_size")


def keep_the_order(case: Case) -> str:
    call = case.split_of_score().call
    case.edit.instead[call] = syntax.with_arguments(
        call, shuffle="False", stratify=None, random_state=None
    )
    return "Hold out the latest windows, and not a random sample of them"


def _column(case: Case, name: str, data: syntax.Expression, form: str, wrap: str = "{}") -> str:
    """Keep the column as it is loaded, since it may be dropped. Gives its code for `data`."""
    leak = case.leaks[0]
    [column], sources = leak.columns, case.record.sources_of(leak.judged.score.rows)
    loaded = case.source.statement(sources[0].place if len(sources) == 1 else None)
    targets, _ = syntax.assignment(loaded) or ((), None)
    if len(targets) != 1:
        raise NoPatchError
    name, values = (
        case.edit.new_name(name),
        f"{text(targets[0])}[{json.dumps(column, ensure_ascii=False)}]",
    )
    case.edit.behind[loaded].append(f"{name} = {wrap.format(values)}")
    return f"{name}.loc[{atom(data)}.index]" if form == "pandas" else name


def _sizes(options: dict[str, syntax.Expression]) -> str:
    sizes = [f"{name}={text(options[name])}" for name in _SIZES if name in options]
    return ", ".join(sizes) or "test_size=0.25"


def by_group(case: Case) -> str:
    edit, leak = case.edit, case.leaks[0]
    case.options["group"] = leak.columns
    done = f"Keep each {leak.columns[0]} on one side of the split"
    for call in case.source.calls(leak.judged.score.place, *FOLDERS):
        data = syntax.need(syntax.argument(call, 1, "X"))
        groups = _column(case, "groups", data, case.seen(call).arguments[1].form)
        folds = (
            f"{edit.imported(MODEL_SELECTION, 'GroupKFold')}({len(leak.judged.score.folds) or 5})"
        )
        edit.instead[call] = syntax.with_arguments(call, cv=folds, groups=groups)
        return done
    split = case.split_of_score()
    options, data = syntax.keywords(split.call), split.arrays[0]
    groups = _column(case, "groups", data, case.forms(split)[0].form)
    seed = text(options["random_state"]) if "random_state" in options else "0"
    splitter, train, test = map(edit.new_name, ("splitter", "train_rows", "test_rows"))
    kind = edit.imported(MODEL_SELECTION, "GroupShuffleSplit")
    edit.rewritten[split.statement] = [
        f"{splitter} = {kind}(n_splits=1, {_sizes(options)}, random_state={seed})",
        f"{train}, {test} = next({splitter}.split({text(data)}, groups={groups}))",
        *case.dealt_by_rows(split, train, test),
    ]
    return done


def _by_time(case: Case, wrap: str) -> str:
    edit, split, [column] = case.edit, case.split_of_score(), case.leaks[0].columns
    case.options["time"] = column
    times = _column(case, "times", split.arrays[0], case.forms(split)[0].form, wrap)
    when, start, train, test = map(edit.new_name, ("when", "test_start", "train_rows", "test_rows"))
    sizes, splitter = _sizes(syntax.keywords(split.call)), edit.imported(MODEL_SELECTION, SPLITTER)
    edit.rewritten[split.statement] = [
        f"{when} = {times}.to_numpy()",
        f"{start} = {splitter}(sorted({when}), {sizes}, shuffle=False)[1][0]",
        f"{train}, {test} = {when} < {start}, {when} >= {start}",
        *case.dealt_by_rows(split, train, test),
    ]
    return f"Train on the earlier rows by {column}, and score the later ones"


def by_time(case: Case) -> str:
    return _by_time(case, "{}")


def by_parsed_time(case: Case) -> str:
    """Dates such as 31/12/2020 do not sort as text."""
    return _by_time(case, f"{case.edit.imported('pandas', 'to_datetime')}({{}})")

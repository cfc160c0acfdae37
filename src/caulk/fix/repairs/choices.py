"""Take validation rows out of the training rows, and make a choice on those."""

from __future__ import annotations

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Statement
from caulk.fix.repairs.case import MODEL_SELECTION, SPLITTER, Case
from caulk.fix.syntax import Expression, Node, NoPatchError, text
from caulk.record import schema

_WATCHED = ("eval_set", "validation_data", "valid_sets", "evals")
_CONTAINERS = ("Dataset", "DMatrix", "Pool")
_PREDICTING = ("predict", "predict_proba", "decision_function")

Pair = tuple[Expression, Expression]


def _pair(call: cst.Call) -> Pair:
    features, labels = (
        syntax.argument(call, 0, "X", "x", "data"),
        syntax.argument(call, 1, "y", "label"),
    )
    return syntax.need(features), syntax.need(labels)


def _validation(case: Case, training: Pair, before: Statement) -> tuple[list[str], list[str]]:
    """Add the split. Gives the names of its training pair, and of its validation pair."""
    edit = case.edit
    names = [edit.new_name(each) for each in ("X_fit", "X_val", "y_fit", "y_val")]
    splits = [syntax.keywords(each.call) for each in case.splits()]
    is_shuffled = any("shuffle" not in e or text(e["shuffle"]) != "False" for e in splits)
    given = f"{', '.join(map(text, training))}, test_size=0.2, "
    given += "random_state=0" if is_shuffled else "shuffle=False"
    edit.ahead[before].append(
        f"{', '.join(names)} = {edit.imported(MODEL_SELECTION, SPLITTER)}({given})"
    )
    return names[::2], names[1::2]


def _pairs_in(case: Case, node: Expression, line: Statement) -> list[Pair]:
    """The features and labels in `[(X, y)]`, or in `[(DMatrix(X, y), "name")]`."""
    value = case.source.value_of(node, line)
    if isinstance(value, cst.Call):
        return [_pair(value)] if syntax.called(value) in _CONTAINERS else []
    if len(inner := syntax.members(value)) == 1 and inner[0] is value:
        return []
    found = [pair for each in inner for pair in _pairs_in(case, each, line)]
    return found or ([(inner[0], inner[1])] if len(inner) == 2 else [])


def stop_on_validation_rows(case: Case) -> str:
    source, edit = case.source, case.edit
    for call in dict.fromkeys(call for place in case.causes for call in case.calls_at(place)):
        line, options = next(source.around(call)), syntax.keywords(call)
        watched = syntax.need(next((options[name] for name in _WATCHED if name in options), None))
        own = [p for each in syntax.positional(call) for p in _pairs_in(case, each, line)]
        training = own[0] if own else _pair(call)
        pairs = [training, *_pairs_in(case, watched, line)]
        first = min((next(source.around(pair[0])) for pair in pairs), key=source.line_of)
        fit, validation = _validation(case, training, first)
        for pair in pairs:
            names = fit if text(pair[0]) == text(training[0]) else validation
            edit.instead |= dict(zip(pair, names, strict=True))
        # The test rows may also be predicted from the container that was watched.
        kept = {
            n for p in pairs[1:] for n in syntax.bound(next(source.around(p[0])))
        } - syntax.bound(line)
        later = (e for e in source.statements if source.line_of(e) > source.line_of(line))
        if any(syntax.read(each) & kept for each in later):
            for pair in pairs[1:]:
                made = next(source.around(pair[0]))
                if made is not line and text(pair[0]) != text(training[0]):
                    edit.behind[line].append(text(made))
    return "Stop the training by validation rows, and not by the test rows"


def _search(case: Case, choice: schema.Choice) -> tuple[Statement, Statement]:
    """The loop or the function that scores each rival, and its line that does so."""
    source = case.source
    place = min(choice.among, key=lambda each: each.key)
    lines = [source.statement(e) for e in (place, *place.callers) if e.file == source.name]
    for line in lines[::-1]:
        if loops := [e for e in source.around(line) if isinstance(e, cst.For | cst.While)]:
            return loops[-1], line
    around = source.around(lines[0]) if lines else iter(())
    return syntax.need(next((e for e in around if isinstance(e, cst.FunctionDef)), None)), lines[0]


def _arrays(case: Case, search: Statement, line: Statement, fit: cst.Call) -> dict[str, str]:
    if scored := syntax.calls(search, "score"):
        test = [*map(text, _pair(scored[-1]))]
    else:
        predicted = syntax.need(next(iter(syntax.calls(search, *_PREDICTING)[::-1]), None))
        known = {name for split in case.splits() for name in split.test}
        features = text(syntax.need(syntax.argument(predicted, 0)))
        test = [features, *sorted((syntax.names(line) & known) - {features})]
    given = {
        name
        for code in (*test, *map(text, _pair(fit)))
        for name in syntax.names(cst.parse_expression(code))
    }
    if len(test) != 2 or given & syntax.written(search):
        raise NoPatchError
    training, validation = _validation(case, _pair(fit), search)
    return dict(zip([*map(text, _pair(fit)), *test], [*training, *validation], strict=True))


def _loaders(case: Case, search: Statement, line: Statement) -> dict[str, str]:
    source, edit = case.source, case.edit
    made = {name: source.value_of(cst.Name(name), search) for name in sorted(syntax.read(search))}
    loaders = {
        k: v
        for k, v in made.items()
        if isinstance(v, cst.Call) and syntax.called(v) == "DataLoader"
    }
    holder = next(
        (e for e in source.around(line) if isinstance(e, cst.For) and e is not search), line
    )
    test = loaders.keys() & syntax.names(holder)
    if len(test) != 1 or len(loaders) != 2:
        raise NoPatchError
    [train] = loaders.keys() - test
    new = {train: edit.new_name("fit_loader"), test.pop(): edit.new_name("val_loader")}
    sets = edit.new_name("fit_set"), edit.new_name("val_set")
    split = edit.imported("torch.utils.data", "random_split")
    edit.ahead[search].append(f"{', '.join(sets)} = {split}({train}.dataset, [0.8, 0.2])")
    for (old, name), rows in zip(new.items(), sets, strict=True):
        data = syntax.need(syntax.argument(loaders[old], 0, "dataset"))
        edit.ahead[search].append(f"{name} = {text(loaders[old], {data: rows})}")
    return new


def _spelled_out(case: Case, node: Expression, line: Statement, inner: set[str]) -> str:
    """`node` without the `inner` names, each of which gives way to what it was assigned."""
    instead: dict[Node, str] = {}
    for name in (each for each in syntax.variables(node) if each.value in inner):
        value, defined = case.source.value_of(name, line), case.source.definition(name.value, line)
        if value is name or defined is None:
            raise NoPatchError
        instead[name] = _spelled_out(case, value, defined, inner)
    return text(node, instead)


def _score_the_winner(case: Case, search: Statement, choice: schema.Choice, model: str) -> None:
    """`best` is now a validation score, so the winner is kept and is scored on the test rows."""
    edit, branch = case.edit, case.source.statement(choice.place)
    if not isinstance(branch, cst.If) or not isinstance(branch.body, cst.IndentedBlock):
        raise NoPatchError
    kept = {
        text(value): text(target)
        for line in branch.body.body
        if (found := syntax.assignment(line))
        for target, value in zip(found[0], syntax.members(found[1]), strict=False)
    }
    compared = syntax.names(branch.test)
    latest = next((name for name, best in kept.items() if {name, best} <= compared), None)
    if latest is None:
        raise NoPatchError
    best = kept.pop(latest)
    if model:
        is_new = model in syntax.bound(search)
        copied = model if is_new else f"{edit.imported('copy', '')}.deepcopy({model})"
        kept[model] = edit.new_name("best_model")
        edit.behind[branch.body.body[-1]].append(f"{kept[model]} = {copied}")
    inner = syntax.bound(search) - kept.keys()
    final = cst.parse_expression(_spelled_out(case, cst.Name(latest), branch, inner))
    edit.behind[search].append(f"{best} = {text(final, syntax.renaming(final, kept))}")


def _model_of(case: Case, fit: cst.Call) -> str:
    """Its name, if it has one."""
    if isinstance(owner := syntax.receiver(fit), cst.Name):
        return owner.value
    found = syntax.assignment(next(case.source.around(fit)))
    return text(found[0][0]) if found and found[1] is fit else ""


def choose_on_validation_rows(case: Case) -> str:
    choice = case.leaks[0].cause
    if not isinstance(choice, schema.Choice) or not choice.among:
        raise NoPatchError
    search, line = _search(case, choice)
    if fits := syntax.calls(search, "fit"):
        new, model = _arrays(case, search, line, fits[-1]), _model_of(case, fits[-1])
    else:
        new = _loaders(case, search, line)
        owners = (syntax.base(each) for each in syntax.calls(case.source.module, "parameters"))
        model = next(filter(None, owners), "")
    case.edit.instead |= syntax.occurrences(search, new)
    if any(
        choice in leak.judged.score.chosen_by and leak.judged.score.place in choice.among
        for leak in case.leaks
    ):
        _score_the_winner(case, search, choice, model)
    return "Choose on validation rows, then score the winner on the test rows"

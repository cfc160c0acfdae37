"""Repairs for a model that has met the scored rows themselves."""

from __future__ import annotations

import re

import libcst as cst

from caulk.fix import syntax
from caulk.fix.editing import Statement
from caulk.fix.repairs.case import Case
from caulk.fix.syntax import NoPatchError, text


def _swap_names(case: Case, line: Statement) -> None:
    """`test_loader = DataLoader(train_set)`, where there is a `test_set`."""
    sides = (re.search("test|valid|val", name) for name in syntax.bound(line))
    side = next((found[0] for found in sides if found), "")
    known = {name for each in case.source.before(line) for name in syntax.bound(each)}
    new = {name: name.replace("train", side) for name in syntax.read(line) if "train" in name}
    if not (side and new and known.issuperset(new.values())):
        raise NoPatchError
    case.edit.instead |= syntax.renaming(line, new)


def use_the_right_side(case: Case) -> str:
    source, edit, score = case.source, case.edit, case.leaks[0].judged.score
    fits = {
        hit.influence.place for leak in case.leaks for hit in leak.judged.score.fits if hit.rows
    }
    scores_all = any(
        hit.influence.rows != score.rows and hit.influence.rows.within(score.rows)
        for hit in score.fits
    )
    if scores_all:
        lines = [source.statement(leak.judged.score.place) for leak in case.leaks]
    else:
        lines = [source.statement(place) for place in fits if place.file == source.name]
    for line in lines:
        above = [s for s in case.splits() if source.line_of(s.statement) < source.line_of(line)]
        split = above[-1] if above else case.split_of_score() if case.splits() else None
        if split is None:
            continue
        new = dict(
            zip(map(text, split.arrays), split.test if scores_all else split.train, strict=True)
        )
        if score.rows == score.fits[0].influence.rows:
            # The model was fitted on the test side.
            new |= dict(zip(split.test, split.train, strict=True))
        for call in syntax.walk(line, cst.Call):
            given = (each.value for each in call.args if text(each.value) in new)
            edit.instead |= {each: new[text(each)] for each in given}
        if not above and split.statement not in edit.rewritten and edit.instead:
            edit.ahead[line].append(text(split.statement))
            edit.rewritten[split.statement] = []
            edit.imported("sklearn.model_selection", "train_test_split")
    if edit.instead:
        return "Score the held-out rows only" if scores_all else "Train on the training rows only"
    _swap_names(case, source.statement(score.picked or score.split))
    return "Score the held-out rows, and not the training rows"


def start_each_fold_afresh(case: Case) -> str:
    source, score = case.source, case.leaks[0].judged.score
    loops = (e for e in source.around(source.statement(score.place)) if isinstance(e, cst.For))
    loop = syntax.need(next((each for each in loops if syntax.calls(each.iter, "split")), None))
    models = {
        syntax.base(call.func)
        for call in syntax.walk(loop.body, cst.Call)
        if syntax.called(call) in ("fit", "partial_fit", "eval", "train")
    }
    wanted = {name for name in models if name} - syntax.bound(loop)
    block, moved = source.block(loop), list[str]()
    for line in block[: block.index(loop)]:
        inner = syntax.only(line)
        # An optimiser holds the model's parameters, and must be made anew with it.
        is_setup = syntax.read(line) & wanted and syntax.calls(line, "parameters", "compile", "add")
        if inner and (is_setup or (syntax.assignment(line) and syntax.bound(line) & wanted)):
            moved.append(text(line))
            case.edit.rewritten[line] = []
    if not moved or not isinstance(loop.body, cst.IndentedBlock):
        raise NoPatchError
    case.edit.ahead[loop.body.body[0]] += moved
    return "Start each fold with a new model"


def evaluation_mode(case: Case) -> str:
    source = case.source
    for place in case.causes:
        line = source.statement(place)
        found = (c for c in syntax.walk(line, cst.Call) if isinstance(c.func, cst.Name))
        trained = {syntax.base(call.func) for call in syntax.calls(source.module, "train")}
        # Without a call of `train()`, the next epoch would stay in evaluation mode.
        model = syntax.need(next((c.func for c in found if syntax.called(c) in trained), None))
        around = list(source.around(line))
        loop = next((each for each in around[1:2] if isinstance(each, cst.For)), line)
        is_epochs = bool(syntax.calls(loop, "backward"))
        case.edit.ahead[line if is_epochs else loop] = [f"{text(model)}.eval()"]
    return "Put the network in evaluation mode before it sees the test rows"

"""Calls that nothing describes. Whatever they return or change has the rows of all they were given.

That set proves a score clean if it is apart from the scored rows, and leaves it unchecked if not.
"""

from __future__ import annotations

import os
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from caulk.flow import (
    algebra,
    containers,
    files,
    folders,
    matching,
    models,
    output,
    reach,
    reducing,
    sources,
)
from caulk.flow.given import Given, blurred, inherited, rows_in
from caulk.flow.kinds import (
    SEQUENCES,
    is_a,
    is_data,
    is_number,
    is_scalar,
    number_of,
    shape_of,
    state_of,
)
from caulk.flow.operation import Handler, Op
from caulk.flow.operators import changed_in_place
from caulk.flow.session import RUN, Pace
from caulk.flow.table import entry_for, is_empty, lookup, put, slot_for
from caulk.lineage.clock import clock
from caulk.lineage.decisions import are_rivals, decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned, Unknown, merge_all, merged
from caulk.lineage.values import (
    PLAIN,
    Ancestry,
    Lineage,
    Predictor,
    Score,
    blend,
    learning,
    new_column,
)
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Reason

FALLBACKS: set[Handler] = set()
"""The handlers that stand for a whole library, and mostly hand their calls on to `call`."""

_MOST_MEMBERS = 64
_WATCHED_ROWS = 8
Pairs = Sequence[tuple[Any, Lineage]]


def _is_plain(op: Op) -> bool:
    """It was given nothing that it could change."""
    return type(op.receiver) is str or all(
        map(is_scalar, (op.receiver, *op.args, *op.kwargs.values()))
    )


def before_call(op: Op, *, is_library_known: bool = True) -> None:
    if (is_library_known and _is_plain(op)) or type(op.function).__name__ == "ufunc":
        return
    op.given = given = Given(op, is_library_known=is_library_known)
    inputs = [each for _, each in given.values(op)]
    if inputs and (any(each.many_rows for each in inputs) or all(e.rows is None for e in inputs)):
        given.watch()
    elif inputs and not is_library_known:
        # A call for each single row would spend all its time on fingerprints. The first few show
        # whether it learns from them.
        pace = RUN.paces[op.site]
        pace.passes += 1
        if pace.passes <= _WATCHED_ROWS:
            given.watch()


def _settings(op: Op) -> Learned:
    """What decided the arguments. A number from a row of results may pass for one of its scores."""
    held = [(v, each) for v, each in op.arguments() if not (is_data(v) and each and each.rows)]
    scored = [(v, each) for v, each in held if each and each.ancestry.scores]
    values = [v for v, each in held if not (each and each.ancestry.scores)]
    chosen = (decisions_in(each.learned) for v, each in scored if is_number(v) and not op.is_user)
    callbacks = [(v, None) for v, _ in held if reach.is_users_function(v) and not op.is_user]
    read = (each for _, each in reach.tracked(callbacks, op.site, 2) if each.rows is None)
    return merge_all([models.settings_in(op, values), *chosen, *(each.learned for each in read)])


def _is_dict_of(op: Op) -> bool:
    made = op.result
    return (
        is_a(made, dict)
        and all(dict.get(made, k) is v for k, v in op.kwargs.items())
        and not op.args
    )


def constructed(op: Op) -> Lineage | None:
    """A new object keeps what decided its arguments, and its fields keep their own lineage."""
    made = op.result
    fields = state_of(made)
    if is_a(made, tuple):
        by_id = {id(value): lineage for value, lineage in op.arguments() if lineage}
        containers.set_slots(made, [slot_for(each, by_id.get(id(each))) for each in made])
        return None
    for name, lineage in op.named.items():
        if lineage is not None and fields.get(name, fields) is op.kwargs[name]:
            containers.set_slot(made, name, fields[name], lineage)
    for value, lineage in zip(op.args, op.inputs, strict=True):
        for name in [name for name, each in fields.items() if each is value] if lineage else ():
            containers.set_slot(made, name, value, lineage)
    learned = merged(_settings(op), op.control)
    if op.is_user:
        # Its own methods are traced, and read the fields one by one.
        learned = decisions_in(learned) if not is_a(made, dict) else {}
    if learned:
        models.configure(made, learned)
    if op.is_user:
        return None
    given = op.given or Given(op)
    # A namespace or a queue only stores what it is given, where we will find it again.
    only_stores = (given.is_standard and bool(fields) and not op.files) or _is_dict_of(op)
    has_rows = any(each.rows is not None for _, each in given.values(op))
    return call(op) if (has_rows and not only_stores) or given.files_read(op) else None


def _members(value: Any, depth: int = 3) -> Iterator[Any]:
    """The arrays, numbers and objects that a result is made of."""
    is_dict = is_a(value, dict)
    if (
        depth
        and (is_dict or is_a(value, SEQUENCES))
        and 0 < len(value) <= _MOST_MEMBERS
        and is_empty(lookup(value))
    ):
        items = list(dict.values(value) if is_dict else value)
        if type(value) is not list or not all(map(is_scalar, items)) or len(items) <= 16:
            for item in items:
                yield from _members(item, depth - 1)
            return
    yield value


def _hand_out(op: Op, whole: Lineage, of: Callable[[Any], Lineage | None]) -> Lineage | None:
    """Give each member of the result its lineage. One that we know already keeps its own."""
    members = list(_members(op.result))
    if len(members) == 1 and members[0] is op.result:
        return of(op.result)
    for member in members:
        if is_empty(lookup(member)) and (lineage := of(member)):
            put(member, lineage)
    return None if all(map(is_data, members)) else whole


class Step:
    """One unknown call that was given rows or scores."""

    def __init__(self, op: Op, held: Pairs, learned: Learned) -> None:
        self.op, self.held = op, held
        self.inputs = inputs = [lineage for _, lineage in held]
        self.tables = [(v, e) for v, e in held if e.many_rows and not e.ancestry.scores]
        self.learned = merged(inherited(inputs), learned)
        self.step = Unknown(op.place, f"{op.name}()", rows_in(inputs))
        self.step.uses = frozenset().union(*(each.ancestry.origin for each in inputs))
        self.step.joint = True
        self.ancestry = Ancestry({**self.learned, self.step: None}, predictor=self._predictor())

    def _predictor(self) -> Predictor:
        """The same for one model with the same settings, if this turns out to predict."""
        known = [each.ancestry.predictor for each in self.inputs if each.ancestry.predictor]
        settings = [value for value, _ in self.op.arguments() if is_number(value)]
        if known:
            return known[0]._replace(version=hash((*(p.version for p in known), *settings)))
        return Predictor(hash((self.op.name, self.step.rows, *settings)))

    def mark(self, value: Any) -> None:
        """`value` was changed by the call."""
        own = lookup(value)
        if is_data(value):
            lineage = self._row_by_row(value, own) if own and own.many_rows else None
            changed_in_place(value, own, lineage or (own or Lineage()).plus(self.ancestry.learned))
        elif entry := entry_for(value, always=True):
            entry.taint(blurred(self.op, self.ancestry.learned))
            if entry.lineage is not None and not is_a(value, (dict, *SEQUENCES)):
                predictor = Predictor(clock(), models=(entry,))
                entry.lineage = entry.lineage.mapped(lambda a: a._replace(predictor=predictor))

    def _row_by_row(self, value: Any, like: Lineage) -> Lineage | None:
        """Where it was given just the rows of `like`, and has a result for each."""
        if like.rows is None or like.axis:
            return None
        # Labels that were loaded apart from their features have rows of their own.
        labels = [e for _, e in self.tables if like.ancestry.role and not e.ancestry.role]
        labels = [each for each in labels if len(each.rows or ()) == len(like.rows)]
        if rows_in([like, *labels]) != self.step.rows:
            return None
        if shape_of(value)[:1] != (len(like.rows),):
            return None
        step = self.step.also_of(self.step.rows)
        step.keeps_order = True
        step.per_row = not any(each.ancestry.scores for each in self.inputs)
        learned = merge_all([self.learned, like.learned, {step: None}])
        role = max(each.ancestry.role for _, each in self.tables)
        ancestry = Ancestry(learned, role, predictor=self.ancestry.predictor)
        return Lineage(ancestry if role else new_column(ancestry), rows=like.rows)

    def of(self, value: Any) -> Lineage | None:
        if value is None or is_a(value, (type, types.ModuleType)):
            return None
        if not shape_of(value) or not self.tables:
            return Lineage(self.ancestry)
        fitting = [e for _, e in self.tables if e.rows and shape_of(value)[0] == len(e.rows)]
        like = max(fitting, key=lambda each: each.ancestry.role, default=None)
        if like and (lineage := self._row_by_row(value, like)):
            return lineage
        if len({each.rows.set for each in fitting if each.rows}) == 1:
            self.step.keeps_order = True
            return Lineage(new_column(self.ancestry), rows=fitting[0].rows)
        return sources.with_new_rows(value, self.ancestry, self.op.site)

    def recognise(self) -> None:
        """Results whose content shows them to be rows that it was given, moved or picked."""
        results = [each for each in _members(self.op.result) if is_data(each)]
        found = matching.recognised(self.tables, [r for r in results if is_empty(lookup(r))])
        kept = rows_in(lineage for _, lineage in found)
        others = inherited(each for each in self.inputs if not each.many_rows)
        # To deal all the rows out again is to split or shuffle. To drop some is to learn.
        learned = others if kept == self.step.rows else {**others, self.step: None}
        for result, lineage in found:
            put(result, lineage.plus(learned))

    def as_score(self) -> Lineage | None:
        """Figures that it makes of labels, and of predictions or of a model, are scores."""
        op, tables = self.op, [each for _, each in self.tables]
        if op.result is None or any(
            shape_of(op.result)[:1] == (len(e.rows or ()),) for e in tables
        ):
            return None
        figures = [each for each in _members(op.result) if is_a(each, float)]
        if match := algebra.prediction_and_truth(tables):
            part = reducing.part_of(*match)
        elif figures and tables and (model := self._model()) is not None:
            predicted = model.plus({self.step: None}).but(rows=tables[0].rows)
            part = reducing.part_of(predicted, tables[-1])
        else:
            return None
        name = type(op.receiver).__name__ if op.name == "__call__" else op.name.strip("_")
        score = Score(op.place, name, [part])
        score.value = number_of(figures[0] if figures else op.result)
        return reducing.scored(score)

    def _model(self) -> Lineage | None:
        for value, lineage in self.held:
            if models.fitted_of(lineage) or (lineage.rows is None and lineage.ancestry.predictor):
                if not (is_scalar(value) or is_data(value) or is_a(value, types.ModuleType)):
                    return lineage.bare()
        return None


def _of_scores(op: Op, step: Step) -> Lineage | None:
    """Scores are shown, rounded or laid out, or else the call may have chosen among them."""
    if op.result is None or op.result is op.receiver:
        output.show(step.held, op.site)
        return None
    if is_a(op.result, str):
        return output.formatted(step.held, op.site)
    lineage = algebra.combine(op.name, [(None, each.bare()) for each in step.inputs], None, op.site)
    scores = lineage.ancestry.scores if lineage else ()
    if lineage is None or not are_rivals(scores):
        return lineage
    if is_a(op.result, float) and all(score.value != op.result for score in scores):
        return lineage
    return (decided if is_scalar(op.result) else Lineage.plus)(lineage, {step.step: None})


def _from_files(op: Op, given: Given, paths: Sequence[str]) -> Learned:
    learned = blurred(op, files.behind(paths, op.site), kept=("unknown",))
    rows = RowSet.union(RUN.rows_in_files.get(path, NO_ROWS) for path in paths)
    if rows and not given.is_standard:
        return merged(learned, sources.unknown_step(op.site, f"{op.name}()", rows))
    return learned


def _changed(op: Op, given: Given, *, by_row: bool) -> list[Any]:
    is_command = op.result is None or op.result is op.receiver
    pace = RUN.paces[op.site] if by_row else Pace()
    may_have = is_command or pace.learns or (given.is_watched and not by_row)
    changed = list(
        given.changed(op, assuming=may_have and not any(map(is_data, _members(op.result))))
    )
    pace.learns = pace.learns or bool(changed)
    return changed or ([op.receiver] if pace.learns and not is_scalar(op.receiver) else [])


def _is_text(value: Any) -> bool:
    parts = value[:1] if type(value) in SEQUENCES else [value]
    return all(is_scalar(each) or is_a(each, os.PathLike) for each in parts)


def _sample_in(op: Op, held: Pairs, read: Sequence[str]) -> Lineage | None:
    """Whichever library reads one image, or one recording, the result is that file's row."""
    paths = set(filter(folders.is_sample, read))
    named = [each for value, each in held if is_a(value, (str, os.PathLike))]
    if len(paths) != 1 or len(named) < len(held) or is_scalar(op.result):
        return None
    learned = merge_all([files.behind(paths, op.site), *(each.learned for each in named)])
    return folders.read(paths.pop(), next(iter(named), None), learned, op.site)


def _saved_sample(op: Op, held: Pairs, written: Sequence[str]) -> bool:
    """One sample that is written to a file of its own, an augmented copy say, is still its row."""
    samples = [each for value, each in held if not is_a(value, (str, os.PathLike))]
    if len(samples) != 1 or samples[0].axis >= 0 or not all(map(folders.is_sample, written)):
        return False
    for path in set(written) & {files.key_of(value) for value, _ in op.arguments()}:
        files.wrote(path, inherited(samples), anew=True)
        RUN.rows_in_files[path] = rows_in(samples)
    return True


def call(op: Op) -> Lineage | None:
    given: Given | None = op.given
    learned, written = NOTHING, []
    if given is None and not (op.files or op.returns) and _is_plain(op):
        held = op.gathered()
    else:
        given = given or Given(op)
        held, read, written = given.values(op), given.files_read(op), given.files_written(op)
        given.keep_files(op.result, read + written)
        learned = _from_files(op, given, read) if read else NOTHING
        if sample := _sample_in(op, held, read):
            return sample
        if written and is_scalar(op.result) and _saved_sample(op, held, written):
            return None
    if not _is_text(op.result):
        # What is made of a file's name alone may be a whole table.
        held = [pair for pair in held if not folders.is_name(*pair)]
    inputs = [lineage for _, lineage in held]
    if not (inputs or learned):
        for path in written:
            files.wrote(path)
        return None
    has_scores = any(each.ancestry.scores for each in inputs)
    has_rows = has_scores or any(each.rows is not None for each in inputs)
    by_row = has_rows and not has_scores and not any(each.many_rows for each in inputs)
    changed = _changed(op, given, by_row=by_row) if given else []
    if not has_rows:
        learned = merged(inherited(inputs), learned)
        for path in written:
            files.wrote(path, learned)
        return _of_summaries(op, inputs, learned, changed)
    if changed or written or not by_row:
        step = Step(op, held, learned)
        for path in written:
            files.wrote(path, step.ancestry.learned)
        for value in changed:
            step.mark(value)
        if not by_row:
            return _of_rows(op, step, changed) if step.tables else _of_scores(op, step)
    if op.result is None or op.result is op.receiver:
        return None
    pairs = [(None, each.bare()) for each in (*inputs, *([learning(learned)] if learned else []))]
    return algebra.combine(op.name, pairs, None, op.site)


def _of_summaries(
    op: Op, inputs: Sequence[Lineage], learned: Learned, changed: Sequence[Any]
) -> Lineage | None:
    """It was given statistics, settings or models, and no rows."""
    for value in changed:
        if is_data(value):
            own = lookup(value)
            changed_in_place(value, own, (own or Lineage()).plus(learned))
        else:
            own = lookup(value) or Lineage()
            models.configure(value, blurred(op, {i: None for i in learned if i not in own.learned}))
    if op.result is None or op.result is op.receiver:
        if op.receiver is not None and not is_data(op.receiver):
            given = [value for value, _ in op.arguments()]
            models.configure(op.receiver, decisions_in(models.settings_in(op, given)))
        return None
    lineage = Lineage(blend(each.ancestry for each in inputs).plus(learned))
    return _hand_out(op, lineage, lambda _: lineage)


def _of_rows(op: Op, step: Step, changed: Sequence[Any]) -> Lineage | None:
    if op.result is None or any(op.result is value for value in (op.receiver, *changed)):
        return None
    if not is_empty(known := lookup(op.result)):
        op.fresh = False
        return known
    if score := step.as_score():
        return _hand_out(op, score, lambda _: score)
    if any(not is_data(value) for value in changed):
        # It learned as it went, so its results are more than each row's own.
        step.learned = step.ancestry.learned
    step.recognise()
    return lookup(op.result) or _hand_out(op, Lineage(step.ancestry), step.of)


def lost(op: Op, what: str, reason: Reason) -> Lineage | None:
    """The result may descend from anything, and a float in it may be a score."""
    learned = sources.unknown_step(op.site, what, reason=reason)

    def of(value: Any) -> Lineage | None:
        if is_a(value, float):
            return reducing.unchecked(op.site, learned, value)
        if is_data(value) and shape_of(value):
            return sources.with_new_rows(value, PLAIN.plus(learned), op.site)
        for stream in (each for each in reach.inside(value) if type(each).__module__ == "_io"):
            put(stream, learning(learned))
        return None if value is None else learning(learned)

    op.fresh = True
    return _hand_out(op, learning(learned), of)


def after_fault(op: Op) -> Lineage | None:
    """A description failed. Whatever it might have said something about is lost."""
    what = f"an error in the description of {op.name}()"
    learned = sources.unknown_step(op.site, what, reason=Reason.FAULT)
    is_command = op.result is None or any(op.result is v for v in (op.receiver, *op.args))
    touched = [op.receiver, *op.args, *op.kwargs.values()] if is_command else []
    if op.given is not None and op.given.is_watched:
        touched = list(op.given.changed(op, assuming=True))
    for value in (*touched, *([] if is_data(op.receiver) else [op.receiver])):
        if is_data(value):
            changed_in_place(value, None, learning(learned))
        elif not is_scalar(value) and (entry := entry_for(value)):
            entry.lineage = learning(learned)
    output.show(op.arguments(), op.site)
    return lost(op, what, Reason.FAULT)

"""Apply the events that a library's summary yields for a call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import (
    copies,
    events,
    given,
    matching,
    models,
    output,
    reducing,
    scoring,
    sources,
)
from caulk.flow.assembly import with_copies
from caulk.flow.kinds import is_a, is_data, is_scalar, shape_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import NOTHING, Influence, Learned, merge_all, merged, spread
from caulk.lineage.rows import Rows
from caulk.lineage.values import Lineage, blend, learning


def apply(op: Op, found: Iterable[events.Event], unread: Learned = NOTHING) -> Lineage | None:
    """Returns the lineage of the call's result. Other outcomes are tagged where they lie."""
    result = None
    op.control = merged(op.control, spread(unread, None))
    for event in found:
        for value, lineage in _outcomes(op, event):
            if lineage is None:
                continue
            if unread and not isinstance(event, events.CrossValidation):
                lineage = decided(lineage, _reaching(event, unread)) or lineage
            if value is op.result:
                result = lineage
            if value is not op.result or is_a(value, (tuple, list, dict)):
                _tag_inside(value, lineage)
        # Later events of this call must see the model as the earlier ones left it.
        if op.receiver is not None and getattr(event, "model", None) is op.receiver:
            op.own = _refreshed(op)
    return result


def _reaching(event: events.Event, unread: Learned) -> Learned:
    """The weights of a metric change no prediction."""
    if isinstance(event, events.Score):
        return {each: None for each in decisions_in(unread) if not each.per_row}
    return unread


def _refreshed(op: Op) -> Lineage | None:
    return lookup(op.receiver, op.site.receiver)


def _tag_inside(value: Any, lineage: Lineage) -> None:
    is_group = is_a(value, dict) or (is_a(value, (tuple, list)) and len(value) <= 16)
    members = list(value.values() if is_a(value, dict) else value) if is_group else []
    if members and all(map(is_data, members)):
        for member in members:
            put(member, lineage)
        if lineage.rows is not None:
            return
    if value is not None:
        put(value, lineage)


def _outcomes(op: Op, event: events.Event) -> list[tuple[Any, Lineage | None]]:
    match event:
        case events.Fit():
            models.fit(op, event)
        case events.Choice():
            models.choose(op, event)
        case events.Predict():
            return [(event.into, models.predict(op, event))]
        case events.Transform():
            lineage = models.transform(op, event)
            if lineage is not None and event.into is event.on:
                put(event.into, lineage)
            return [(event.into, lineage)]
        case events.Score():
            return [(event.into, scoring.score(op, event))]
        case events.CrossValidation():
            return [*scoring.cross_validation(op, event)]
        case events.Resample():
            return _resampled(op, event)
        case events.Holds():
            whole = models.narrowed(op, event.data)
            rows = None if event.rows is None else np.asarray(event.rows)
            held = models.Dataset(models.labels_of(op, event.labels, whole, rows))
            if is_data(event.into):
                # The labels, read back out of a container.
                return [(event.into, held.labels)]
            data = models.narrowed(op, event.data, rows=rows)
            return [(event.into, data and data.but(detail=held, index=None))]
        case events.Source():
            sources.load(event.tables, event.name, op.site, event.key)
        case events.Statistic():
            return [(event.into, _statistic(op, event))]
        case events.Copy(fitted=True):
            return [(event.into, copies.duplicate(op, event.of, event.into))]
        case events.Copy():
            return [(event.into, learning(models.settings_in(op, [event.of])))]
        case events.Save():
            output.show([(event.value, op.lineage(event.value))], op.site)
            copies.save(op, event.file, event.value)
        case events.Load():
            lineage = copies.load(op, event.file, event.into)
            if event.into is op.receiver:
                put(event.into, lineage or Lineage())
            return [(event.into, lineage)]
        case events.Show():
            shown = [(value, op.lineage(value)) for value in event.values]
            output.show(shown, op.site, plotted=event.plotted)
            given.write_text(op, shown)
            return [(op.result, output.formatted(shown, op.site))] if type(op.result) is str else []
    return []


def _statistic(op: Op, event: events.Statistic) -> Lineage | None:
    found: list[Lineage] = []
    for value in event.on:
        if not is_scalar(value) and (lineage := op.rows(value, found[0] if found else None)):
            found.append(lineage)
    if not found:
        return None
    with_rows = [each for each in found if each.rows is not None] or found
    whole = with_rows[0].bare(ancestry=blend(each.ancestry for each in found)._replace(role=0))
    return reducing.statistic(whole, op.site, event.what)


def _resampled(op: Op, event: events.Resample) -> list[tuple[Any, Lineage | None]]:
    data = models.narrowed(op, event.on)
    labels = models.labels_of(op, event.labels, data)
    if data is None or data.rows is None:
        return []
    positions = event.positions
    if positions is None or len(positions) != shape_of(event.into)[0]:
        positions = matching.positions_by_content(event.on, event.into, partial=True)
    positions = np.asarray(positions)
    invented = positions < 0
    rows = data.rows.take(np.maximum(positions, 0))
    what = type(event.model).__name__
    learned: Any = {}
    if invented.any():
        new = RUN.ledger.new_rows(int(invented.sum()))
        ids = rows.ids.copy()
        ids[invented] = new.ids
        rows = Rows(ids, rows.picked, rows.windows)
        parents = _of_classes(data.rows, event, invented).set
        influence = Influence("resample", op.place, what, parents | new.set)
        inherited = dict.fromkeys(spread(data.learned, data.rows), new.set)
        learned = merge_all([inherited, {influence: new.set}])
    else:
        rows = with_copies(rows, op.site)
        if event.learns:
            influence = Influence("preprocessing", op.place, what, data.rows)
            influence.supervised = True
            learned = {influence: None}
    rows.offered = data.rows.set
    learned = merged(learned, models.settings_in(op, [event.model]))
    outcomes = [(event.into, data), (event.into_labels, labels)]
    return [(v, each and each.but(rows=rows, index=None).plus(learned)) for v, each in outcomes]


def _of_classes(rows: Rows, event: events.Resample, invented: Any) -> Rows:
    """The rows of the classes that grew, which are all that new rows can be made from."""
    before, after = np.asarray(event.labels).ravel(), np.asarray(event.into_labels).ravel()
    if len(before) != len(rows) or len(after) != len(invented):
        return rows
    return rows.take(np.isin(before, np.array(list(set(after[invented].tolist())), before.dtype)))

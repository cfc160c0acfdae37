"""Measure each score's split: labels among the features, windows, copies, groups and time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from caulk.core.errors import did_you_mean
from caulk.core.lazy import np
from caulk.lineage.blocks import DataSource
from caulk.lineage.contents import Content
from caulk.lineage.influences import SELECTION
from caulk.lineage.ledger import Ledger
from caulk.lineage.rows import Window
from caulk.lineage.scans import Scanner
from caulk.lineage.sites import Site
from caulk.lineage.values import MOST_EVALUATIONS, Evaluation, Tally
from caulk.record import schema
from caulk.record.rows import RowSet

_UNREADABLE = {
    "shared-group": "cannot be compared ({}); give each row one number or text",
    "train-on-future": "holds neither numbers nor dates ({}); parse it as you load it",
}


class Audit:
    """The folds of one score, each with the rows that its model was trained on."""

    def __init__(self, ledger: Ledger, site: Site, tally: Tally, memo: dict[Any, Any]) -> None:
        self.ledger = ledger
        self.site = site
        self.tally = tally
        self._memo = memo
        self.folds = [
            (each, RowSet.union(fit.rows for fit in each.fits) - each.rows)
            for each in tally.evaluations
            if each.fits
        ]

    def each_fold(self, measure: Callable[..., Any], *details: Any) -> list[Any]:
        """`measure(ledger, train, test, ...)` for each fold. Many scores share their split."""
        found = []
        for evaluation, train in self.folds:
            key = (measure, train, evaluation.rows, details)
            if key not in self._memo:
                self._memo[key] = measure(self.ledger, train, evaluation.rows, *details)
            found.append(self._memo[key])
        return [each for each in found if each is not None]

    def by_column(
        self, rule: str, measure: Callable[..., Any], name: str
    ) -> list[Any] | schema.NotRun:
        """`each_fold` for the user's column `name`, or what stands in the way."""
        try:
            found = self.each_fold(measure, name)
        except (TypeError, ValueError) as error:
            reason = f"{name!r} {_UNREADABLE[rule].format(str(error).partition('. ')[0])}"
        else:
            if found and len(self.folds) < MOST_EVALUATIONS:
                return found
            reason = f"the rows scored at {self.site} have no column {name!r}"
            if found:
                reason = f"the score at {self.site} has {MOST_EVALUATIONS} folds or more"
            elif not self.folds:
                reason = f"the training rows behind the score at {self.site} are not known"
        return schema.NotRun(rule, reason, was_asked=True)

    def measure(
        self, groups: Sequence[str], time: str | None, scanner: Scanner
    ) -> Iterator[schema.Audit]:
        if self.folds:
            yield from _too_large_to_compare(self)
            yield from label_in_features(self.folds[0][0])
            yield from overlapping_windows(self)
            yield from equal_rows(self)
            yield from scanner.scan(*self.folds[-1])
        for name in groups:
            yield shared_groups(self, name)
        if time:
            yield later_training(self, time)
        for source in self.ledger.sources_of(self.tally.rows):
            if isinstance(source.content, str):
                reason = f"{source.name} was not compared: {source.content}"
                yield schema.NotRun("duplicate-rows", reason)


def missing_column(ledger: Ledger, rule: str, name: str) -> schema.NotRun | None:
    if any(name in source.declared for source in ledger.sources):
        return None
    reason = f"no source has a column {name!r}; {did_you_mean(name, ledger.column_names)}"
    return schema.NotRun(rule, reason, was_asked=True)


def _lines_up(evaluation: Evaluation) -> bool:
    part = evaluation.part
    truth = part.truth.rows if part.truth else None
    return part.rows is not None and truth is not None and part.rows.same(truth)


def label_in_features(evaluation: Evaluation) -> Iterator[schema.LabelInFeatures]:
    truth, predictor = evaluation.part.truth, evaluation.part.predictor
    if truth is None or predictor is None:
        return
    label = truth.ancestry.column
    if label is None or label not in predictor.features or not _lines_up(evaluation):
        return
    # Generated data often computes its label from its one feature, and an autoencoder
    # is meant to give back what it was given.
    if len(predictor.features.keys() - {SELECTION}) == 1 or (
        not label.loaded and truth.ancestry.site is None and label.name is None
    ):
        return
    cause = predictor.features[label]
    if cause is truth.ancestry.site:
        # That line only made the label; the mistake is to leave it among the features.
        cause = predictor.features.get(SELECTION)
    name = str(label.name) if isinstance(label.name, str) else None
    made = cause.columns_made_from(label) if cause else ()
    yield schema.LabelInFeatures(name, cause.recorded() if cause else None, made)


def _overlapping(_: Ledger, train: RowSet, test: RowSet, window: Window, ahead: int) -> int:
    """Scored windows that share samples with a training window that ends as late or later."""
    trained, scored = window.timeline.positions(train), window.timeline.positions(test)
    following = np.searchsorted(trained, scored)
    has_one = following < len(trained)
    return int((trained[following[has_one]] - scored[has_one] < window.width + ahead).sum())


def _windows_of(evaluation: Evaluation) -> Iterator[tuple[Window, int, bool]]:
    """Each kind of window among the scored rows, and how far ahead of it its target lies."""
    part = evaluation.part
    truth = part.truth.rows if part.truth else None
    for window in part.rows.windows if part.rows is not None else ():
        ahead = 0
        if truth is not None and part.rows is not None and len(truth):
            ends = [window.timeline.positions(RowSet(rows.first, 1)) for rows in (part.rows, truth)]
            ahead = max(int(ends[1][0] - ends[0][0]), 0) if all(map(len, ends)) else 0
        yield window, ahead, True
    label = part.truth.ancestry.column if part.truth else None
    features = part.predictor.features if part.predictor else ()
    lags = [column.lag[1] for column in features if column.lag and column.lag[0] is label]
    if lags and label not in features:
        yield max(lags, key=lambda window: window.width), 0, False


def overlapping_windows(audit: Audit) -> Iterator[schema.OverlappingWindows]:
    windows = list(_windows_of(audit.folds[0][0]))
    counts = [sum(audit.each_fold(_overlapping, window, ahead)) for window, ahead, _ in windows]
    if sum(counts):
        window, _, are_cut = windows[counts.index(max(counts))]
        yield schema.OverlappingWindows(sum(counts), window.width, window.site.recorded(), are_cut)


def _values(ledger: Ledger, rows: RowSet, read: Callable[[DataSource], Any]) -> Any:
    """What `read` has for each of `rows`, over all the sources that have anything."""
    found = [
        values[(rows & source.rows.set).ids() - source.start]
        for source in ledger.sources_of(rows)
        if (values := read(source)) is not None
    ]
    return np.concatenate(found) if found else None


def _keys(source: DataSource) -> Any:
    content = source.content
    return content.keys if isinstance(content, Content) and not content.are_ids else None


def _too_large_to_compare(audit: Audit) -> Iterator[schema.NotRun]:
    """A large source gets its keys only now, when it turns out to share a split with another."""
    evaluation, train = audit.folds[0]
    sources = audit.ledger.sources_of(train | evaluation.rows)
    for source in sources if len(sources) > 1 else ():
        content = source.content
        if not isinstance(content, Content):
            continue
        if content.keys is None and source.cells and source.cells.tables:
            content.take_keys(source.cells.tables)
        if content.keys is None or content.is_partial:
            reason = f"{source.name} is large, so it was not searched for copies of other sources"
            yield schema.NotRun("duplicate-rows", reason)


def _copies(ledger: Ledger, train: RowSet, test: RowSet) -> tuple[int, float, bool] | None:
    from caulk.data.chance import expected_matches

    trained, scored = _values(ledger, train, _keys), _values(ledger, test, _keys)
    if trained is None or scored is None:
        return None
    # `np.isin` takes ten times as long.
    trained, scored = np.sort(trained), np.sort(scored)
    nearest = np.searchsorted(trained, scored).clip(max=len(trained) - 1)
    count = int((trained[nearest] == scored).sum())
    content = max(
        (s for s in ledger.sources_of(test) if _keys(s) is not None), key=lambda s: len(s.rows)
    ).content
    chance = expected_matches(content.match_rates, len(scored), len(trained)) if count > 1 else 0
    return count, chance, content.loaded


def equal_rows(audit: Audit) -> Iterator[schema.EqualRows]:
    found = audit.each_fold(_copies)
    if count := sum(each[0] for each in found):
        total = sum(evaluation.rows.size for evaluation, _ in audit.folds)
        expected = float(sum(each[1] for each in found))
        yield schema.EqualRows(count, total, expected, all(each[2] for each in found))


def rows_with_copies(audit: Audit) -> RowSet:
    """The scored rows that equal a training row."""
    found = []
    for evaluation, train in audit.folds:
        trained = _values(audit.ledger, train, _keys)
        for source in audit.ledger.sources_of(evaluation.rows):
            if trained is not None and (keys := _keys(source)) is not None:
                ids = (evaluation.rows & source.rows.set).ids()
                found.append(RowSet.of(ids[np.isin(keys[ids - source.start], trained)]))
    return RowSet.union(found)


def _declared(ledger: Ledger, rows: RowSet, name: str) -> Any:
    values = _values(ledger, rows, lambda source: source.declared.get(name))
    if values is None or values.dtype.kind not in "OfMm":
        return values
    if values.dtype.kind != "O":
        return values[values == values]
    return values[[each is not None and str(each) not in ("nan", "<NA>", "NaT") for each in values]]


def _names(values: Any) -> Any:
    # In other units, equal times would come out as a number here and as a date there.
    return (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()


def _shared(ledger: Ledger, train: RowSet, test: RowSet, name: str) -> tuple[int, list[Any]] | None:
    trained, scored = _declared(ledger, train, name), _declared(ledger, test, name)
    if trained is None or scored is None:
        return None
    seen = set(_names(trained))
    shared = [value for value in _names(scored) if value in seen]
    return len(shared), sorted(set(shared), key=str)


def shared_groups(audit: Audit, name: str) -> schema.Audit:
    found = audit.by_column("shared-group", _shared, name)
    if isinstance(found, schema.NotRun):
        return found
    groups = dict.fromkeys(group for each in found for group in each[1])
    plain = (group if type(group) in (str, int, float) else str(group) for group in groups)
    return schema.SharedGroups(sum(each[0] for each in found), name, tuple(plain))


def _instants(sides: Sequence[Any], columns: Sequence[Any]) -> Any:
    """`columns` are the whole ones, where any row may show whether the day comes first."""
    if not any(isinstance(v, str) for side in sides if side.dtype.kind in "OUT" for v in side):
        return sides
    from caulk.data import dates

    texts = [str(value) for side in sides for value in side]
    order = dates.date_order(texts, (list(map(str, column)) for column in columns))
    return np.split(dates.read_instants(texts, order)[0], [len(sides[0])])


def in_order_of(ledger: Ledger, ids: Any, name: str, *, is_time: bool) -> Any:
    """For each of these rows, the rank of its value in the column `name`, if all have one."""
    rows = RowSet.of(ids)
    values = _values(ledger, rows, lambda source: source.declared.get(name))
    if values is None or len(values) != rows.size or ids.min() < 0:
        return None
    values = _instants([values, values[:0]], [values])[0] if is_time else values.astype(str)
    return np.unique(values, return_inverse=True)[1][np.searchsorted(rows.ids(), ids)]


def _earlier(ledger: Ledger, train: RowSet, test: RowSet, name: str) -> int | None:
    trained, scored = _declared(ledger, train, name), _declared(ledger, test, name)
    if trained is None or scored is None or not len(trained):
        return None
    columns = [each.declared[name] for each in ledger.sources_of(train) if name in each.declared]
    trained, scored = _instants([trained, scored], columns)
    trained = trained[trained == trained]
    return int((scored < trained.max()).sum()) if len(trained) else None


def later_training(audit: Audit, name: str) -> schema.Audit:
    found = audit.by_column("train-on-future", _earlier, name)
    return found if isinstance(found, schema.NotRun) else schema.LaterTraining(sum(found), name)

"""The audits of each score's split: labels among the features, windows, copies, groups, time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from caulk.core.plaintext import plural
from caulk.core.report import Finding, Location, Severity
from caulk.core.strict_json import capped
from caulk.judge.findings import Charge, locations, of_scored
from caulk.judge.judge import Case
from caulk.lineage.contents import Content
from caulk.lineage.influences import SELECTION, Influence
from caulk.lineage.lazy import np
from caulk.lineage.ledger import DataSource, Ledger
from caulk.lineage.rows import RowSet, Window
from caulk.lineage.scores import Evaluation
from caulk.lineage.sites import Site

_HANDFUL = 5
_LEAST_SHARE = 0.02
_UNREADABLE = {
    "shared-group": "cannot be compared ({}); give each row one number or text",
    "train-on-future": "holds neither numbers nor dates ({}); parse it as you load it",
}


class Audit:
    """The folds of one score, each with the rows that its model was trained on."""

    def __init__(self, ledger: Ledger, case: Case, memo: dict[Any, Any]) -> None:
        self.ledger = ledger
        self.case = case
        self._memo = memo
        self.folds = [
            (each, RowSet.union(fit.rows for fit in each.fits) - each.rows)
            for each in case.tally.evaluations
            if each.fits
        ]

    @property
    def fit(self) -> Influence:
        return self.folds[-1][0].fits[-1]

    def each_fold(self, measure: Callable[..., Any], *details: Any) -> list[Any]:
        """`measure(ledger, train, test, ...)` for each fold. Many scores share their split."""
        found = []
        for evaluation, train in self.folds:
            key = (measure, train, evaluation.rows, details)
            if key not in self._memo:
                self._memo[key] = measure(self.ledger, train, evaluation.rows, *details)
            found.append(self._memo[key])
        return [each for each in found if each is not None]

    def by_column(self, rule: str, measure: Callable[..., Any], name: str) -> list[Any]:
        """`each_fold` for the user's column `name`. What stands in the way is listed as a gap."""
        try:
            found = self.each_fold(measure, name)
        except (TypeError, ValueError) as error:
            first_sentence = str(error).partition(". ")[0]
            self.ledger.gap(rule, f"{name!r} {_UNREADABLE[rule].format(first_sentence)}")
            return []
        if not found:
            site = self.case.score.place.site
            self.ledger.gap(rule, f"the rows scored at {site} have no column {name!r}")
        return found

    def charge(
        self,
        rule: str,
        severity: Severity,
        cause: Site | None,
        message: str,
        advice: str,
        also: Location | None = None,
        **evidence: Any,
    ) -> Charge:
        if self.fit.approximate and rule != "label-in-features":
            severity = "warning"
        self.case.audit_failed = True
        found = locations(
            cause or self.case.tally.split or self.fit.place.site, self.case, self.fit.place.site
        )
        if also is not None:
            found = [found[0], also, *(each for each in found[1:] if each.role != "fit")]
        evidence = {"of": self.case.rows.size, **evidence}
        return Charge(
            Finding(rule, severity, message, advice, 1, found, evidence), cause, self.case
        )


def _lines_up(evaluation: Evaluation) -> bool:
    part = evaluation.part
    truth = part.truth.rows if part.truth else None
    return part.rows is not None and truth is not None and part.rows.same(truth)


def label_in_features(audit: Audit) -> Iterator[Charge]:
    evaluation = audit.folds[0][0]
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
    name = f" {label.name!r}" if isinstance(label.name, str) else ""
    count, cause = audit.case.rows.size, predictor.features[label]
    if cause is truth.ancestry.site:
        # That line only made the label; the mistake is to leave it among the features.
        cause = predictor.features.get(SELECTION)
    yield audit.charge(
        "label-in-features",
        "error",
        cause or audit.fit.place.site,
        f"the label{name} reaches the features of {of_scored(count, audit.case)}",
        "drop the label, and whatever was computed from it, from the features",
        rows=count,
        used_labels=True,
    )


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


def overlapping_windows(audit: Audit) -> Iterator[Charge]:
    windows = list(_windows_of(audit.folds[0][0]))
    counts = [sum(audit.each_fold(_overlapping, window, ahead)) for window, ahead, _ in windows]
    if count := min(sum(counts), audit.case.rows.size):
        window, _, is_cut = windows[counts.index(max(counts))]
        # At the edges of contiguous folds only a few windows touch.
        severity: Severity = "error" if is_cut and count > 0.1 * audit.case.rows.size else "warning"
        yield audit.charge(
            "test-in-train",
            severity,
            None,
            f"training windows of {window.width} samples overlap {of_scored(count, audit.case)}",
            "split the series in time first, then cut windows within each side",
            also=window.site.location("windows"),
            rows=count,
            used_labels=True,
        )


def _values(ledger: Ledger, rows: RowSet, read: Callable[[DataSource], Any]) -> Any:
    """What `read` has for each of `rows`, over all the sources that have anything."""
    found = [
        values[(rows & source.rows.set).ids() - source.start]
        for source in ledger.sources_of(rows)
        if (values := read(source)) is not None
    ]
    return np.concatenate(found) if found else None


def _keys(source: DataSource) -> Any:
    return source.content.keys if isinstance(source.content, Content) else None


def _copies(ledger: Ledger, train: RowSet, test: RowSet) -> tuple[int, float, bool] | None:
    from caulk.data.chance import expected_matches

    trained, scored = _values(ledger, train, _keys), _values(ledger, test, _keys)
    if trained is None or scored is None:
        return None
    count = int(np.isin(scored, trained).sum())
    content = max(
        (s for s in ledger.sources_of(test) if _keys(s) is not None), key=lambda s: len(s.rows)
    ).content
    chance = expected_matches(content.match_rates(), len(scored), len(trained)) if count > 1 else 0
    return count, chance, content.loaded


def duplicate_rows(audit: Audit) -> Iterator[Charge]:
    from caulk.data.chance import weigh

    found = audit.each_fold(_copies)
    count, chance = sum(each[0] for each in found), sum(each[1] for each in found)
    total = sum(evaluation.rows.size for evaluation, _ in audit.folds)
    weight = weigh(count, total, chance)
    if weight == "chance" or count <= max(_HANDFUL, _LEAST_SHARE * total):
        return
    is_certain = weight == "certain"
    if not is_certain and not all(each[2] for each in found):
        return
    count = min(count, audit.case.rows.size)
    yield audit.charge(
        "duplicate-rows",
        "error" if is_certain else "warning",
        None,
        f"{of_scored(count, audit.case)} have an exact copy among the training rows",
        "drop the copies before the split, or keep each row and its copies on one side",
        rows=count,
        expected_by_chance=round(chance, 1),
    )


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


def shared_groups(audit: Audit, name: str) -> Iterator[Charge]:
    found = audit.by_column("shared-group", _shared, name)
    if count := min(sum(each[0] for each in found), audit.case.rows.size):
        groups = list(dict.fromkeys(group for each in found for group in each[1]))
        yield audit.charge(
            "shared-group",
            "error",
            None,
            f"{of_scored(count, audit.case)} share their {name} with training rows "
            f"({plural(len(groups), 'value')})",
            f"split by {name}, with GroupShuffleSplit or GroupKFold",
            rows=count,
            column=name,
            **capped("groups", groups),
        )


def _instants(sides: Sequence[Any], columns: Sequence[Any]) -> Any:
    """`columns` are the whole ones, where any row may show whether the day comes first."""
    if not any(isinstance(v, str) for side in sides if side.dtype.kind in "OUT" for v in side):
        return sides
    from caulk.data import dates

    texts = [str(value) for side in sides for value in side]
    order = dates.date_order(texts, (list(map(str, column)) for column in columns))
    return np.split(dates.read_instants(texts, order)[0], [len(sides[0])])


def _earlier(ledger: Ledger, train: RowSet, test: RowSet, name: str) -> int | None:
    trained, scored = _declared(ledger, train, name), _declared(ledger, test, name)
    if trained is None or scored is None or not len(trained):
        return None
    columns = [each.declared[name] for each in ledger.sources_of(train) if name in each.declared]
    trained, scored = _instants([trained, scored], columns)
    trained = trained[trained == trained]
    return int((scored < trained.max()).sum()) if len(trained) else None


def trained_on_future(audit: Audit, name: str) -> Iterator[Charge]:
    found = audit.by_column("train-on-future", _earlier, name)
    if count := min(sum(found), audit.case.rows.size):
        yield audit.charge(
            "train-on-future",
            "error",
            None,
            f"by {name}, the model was trained on rows later than {of_scored(count, audit.case)}",
            f"train on the earlier rows and score the later ones: sort by {name} and cut, "
            "or use TimeSeriesSplit",
            rows=count,
            column=name,
        )


def audits(
    ledger: Ledger, cases: Sequence[Case], groups: Sequence[str], time: str | None
) -> Iterator[Charge]:
    memo: dict[Any, Any] = {}
    # Validation scores are audited by way of the test score that supersedes them.
    for case in cases:
        audit = Audit(ledger, case, memo)
        if case.is_training or not audit.folds or (case.superseded_by and not case.causes):
            continue
        yield from label_in_features(audit)
        yield from overlapping_windows(audit)
        yield from duplicate_rows(audit)
        for name in groups:
            yield from shared_groups(audit, name)
        if time:
            yield from trained_on_future(audit, time)
        for source in ledger.sources_of(case.rows):
            if isinstance(source.content, str):
                ledger.gap("duplicate-rows", f"{source.name} was not compared: {source.content}")

"""Audit every fold of a cross-validation."""

from __future__ import annotations

import copy
import dataclasses
import numbers
import random
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.errors import InputError, require
from caulk.core.plaintext import plural
from caulk.core.report import Finding, Section
from caulk.core.strict_json import capped, to_json
from caulk.data.intervals import Array
from caulk.splits.arguments import check_paradigm, whole_number
from caulk.splits.audit import audit, check_demands, id_doubts
from caulk.splits.checks import Demands
from caulk.splits.columns import group_levels, row_count
from caulk.splits.report import AuditReport, SplitReport, comparison_table
from caulk.splits.rows import Rows
from caulk.splits.wording import listing

_FOLDS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class CVReport(SplitReport):
    """What `audit_cv` found. `folds` holds each fold's own report; folds count from 0."""

    check: str = "split"
    folds: Sequence[AuditReport] = field(default=(), repr=False)

    @property
    def splits(self) -> list[tuple[Array, Array]]:
        """The very folds that were audited, to pass on as `cv=`."""
        return [
            (fold._indices["train"].astype(np.intp), fold._indices["test"].astype(np.intp))
            for fold in self.folds
        ]

    def figures(self) -> dict[str, Any]:
        return {
            "n_folds": len(self.folds),
            "folds": [
                {"fold": number, "status": fold.status, "sizes": fold.sizes, **to_json(fold._main)}
                for number, fold in enumerate(self.folds)
            ],
        }

    def sections(self) -> list[Section]:
        shown = self.folds[:_FOLDS_SHOWN]
        labels = [f"{number} ({fold.status})" for number, fold in enumerate(shown)]
        header, rows = comparison_table("fold", labels, [fold._main for fold in shown])
        lines = list(shown[0].notes) if shown else []
        if len(self.folds) > len(shown):
            lines.insert(0, f"and {len(self.folds) - len(shown):,} more")
        return [Section(plural(len(self.folds), "fold"), header, rows, lines)]


def audit_cv(
    cv: Any,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    *,
    subject: Any = None,
    session: Any = None,
    sample_range: Any = None,
    recording: Any = None,
    paradigm: str | None = None,
    strict: bool = False,
    allow_index_reuse: bool = False,
    other_groups: Any = None,
    labels: Any = None,
    gap: Any = None,
    time_order: bool = False,
    time: Any = None,
) -> CVReport:
    """Audit each fold of a scikit-learn splitter, a number of folds, or `(train, test)` pairs.

    `X`, `y` and `groups` go to the splitter, and `y` serves as the labels. Without `subject`,
    `groups` are the subjects, and the paradigm defaults to `cross-subject`; beside `subject` they
    are one more level that no fold may share. `other_groups` is `audit_split`'s `groups`, and the
    rest is as there. A shuffling splitter may deal other folds next time: use `report.splits`.
    """
    __tracebackhide__ = True
    check_paradigm(paradigm)
    levels = group_levels(other_groups, "other group")
    if groups is not None and subject is None:
        subject, paradigm = groups, paradigm or "cross-subject"
    elif groups is not None:
        levels["group"] = groups
    data = Rows(
        subject=subject,
        session=session,
        sample_range=sample_range,
        recording=recording,
        groups=levels,
        time=time,
        labels=y if labels is None else labels,
        n_rows=None if X is None else row_count(X),
        data=X,
    )
    data.forget_indexes()
    demands = Demands(paradigm, allow_index_reuse, gap, time_order or time is not None)
    check_demands(data, demands)
    if X is None and data.length is not None:
        X = np.empty((data.length, 0))
    folds = []
    for fold in _deal(cv, X, y, groups):
        try:
            train_idx, test_idx = fold
        except (TypeError, ValueError):
            raise InputError(f"a fold must be a (train, test) pair, not {fold!r:.60}") from None
        (train, test), _ = data.sides(train_idx=train_idx, test_idx=test_idx)
        folds.append(audit(data, {"train": train, "test": test}, demands))
    unfinished = (f"fold {n}: {fold.incomplete}" for n, fold in enumerate(folds) if fold.incomplete)
    used = [rows for fold in folds for rows in fold._indices.values()]
    report = CVReport(
        findings=[*_merged(folds), *id_doubts(data, used)],
        checked=list(dict.fromkeys(rule for fold in folds for rule in fold.checked)),
        skipped=list(dict.fromkeys(skip for fold in folds for skip in fold.skipped)),
        waived=next((fold.waived for fold in folds if fold.waived), []),
        incomplete=next(unfinished, None) if folds else "the splitter gave no folds",
        folds=folds,
    )
    if strict:
        report.raise_if_failed()
    return report


def _deal(cv: Any, X: Any, y: Any, groups: Any) -> list[Any]:
    if isinstance(cv, numbers.Integral):
        selection = require("sklearn.model_selection", "a number of folds", package="scikit-learn")
        cv = selection.check_cv(whole_number(cv, "cv", 2), y, classifier=True)
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv must be a splitter, a number of folds or (train, test) pairs, not {cv!r:.60}"
        )
    if not hasattr(cv, "split"):
        return list(cv)
    # Shuffling draws from the global generators or from the splitter's own; leave both as found.
    states = np.random.get_state(), random.getstate()
    splitter = copy.copy(cv)
    for name, value in getattr(cv, "__dict__", {}).items():
        if isinstance(value, np.random.RandomState | np.random.Generator):
            setattr(splitter, name, copy.deepcopy(value))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return list(splitter.split(X, y, groups))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(cv).__name__}.split(X, y, groups) failed: {error}",
            hint="if it takes other arguments, pass the folds: list(cv.split(...))",
        ) from error
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


def _merged(folds: Sequence[AuditReport]) -> Iterator[Finding]:
    """One finding for each cause, told by the fold in which it is worst."""
    causes: dict[object, dict[int, Finding]] = {}
    for number, fold in enumerate(folds):
        for finding in fold.findings:
            cause = (finding.severity, finding.rule, finding.evidence.get("level", ""))
            causes.setdefault(cause, {})[number] = finding
    for found in sorted(
        causes.values(), key=lambda it: next(iter(it.values())).severity != "error"
    ):
        number, worst = max(found.items(), key=lambda item: item[1].count)
        notes = [*worst.evidence.get("notes", ()), f"folds: {listing(found, len(found))}"]
        yield dataclasses.replace(
            worst,
            message=f"in {len(found):,} of {plural(len(folds), 'fold')}; in fold {number}, "
            f"{worst.message}",
            evidence={**worst.evidence, "fold": number, **capped("folds", found), "notes": notes},
        )

"""statsmodels: the rows and columns that a model is given, as arrays or by a formula."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import containers, models, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, kind_of, state_of
from caulk.flow.operation import Op, handler
from caulk.flow.table import lookup
from caulk.lineage.influences import NOTHING, Learned, merged
from caulk.lineage.values import Ancestry, Lineage, blend, new_column

_QUOTED = re.compile(r"""Q\(\s*(["'])(.*?)\1\s*\)|`([^`]*)`""")
_TEXT = re.compile(r"""(["']).*?\1""")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w(])")
_REMOVED = re.compile(r"-\s*([^\W\d]\w*)\s*(?=[+-]|$)")


class Specification(NamedTuple):
    """The detail in the lineage of a model."""

    features: Lineage | None
    labels: Lineage | None
    from_labels: Learned = NOTHING
    terms: tuple[str, ...] | None = None
    """The columns that the right side of its formula names."""

    def portable(self) -> Specification:
        return self


def specification_of(model: Any) -> Specification | None:
    lineage = lookup(model)
    return lineage.detail if lineage and type(lineage.detail) is Specification else None


def names_in(side: str) -> list[str]:
    """The variables that one side of a formula reads."""
    quoted = [match[2] or match[3] for match in _QUOTED.finditer(side)]
    side = _TEXT.sub("", _QUOTED.sub("1", side))

    def dropped(match: re.Match[str]) -> str:
        # Inside a function a minus sign subtracts; outside, it removes a term.
        earlier = side[: match.start()]
        if earlier.count("(") > earlier.count(")"):
            return match[0]
        removed.append(match[1])
        return ""

    removed: list[str] = []
    names = _NAME.findall(_REMOVED.sub(dropped, side))
    for name in removed:
        if name in names:
            names.remove(name)
    return list(dict.fromkeys([*quoted, *names]))


def columns_of(op: Op, table: Any, names: Any) -> Lineage | None:
    """The lineage of the named columns of a frame, or of a dict of arrays."""
    if is_a(table, dict):
        held = op.lineage(table)
        pairs = [(table[n], containers.item(table, held, n, table[n])) for n in names if n in table]
        found = [each for value, own in pairs if (each := containers.gather(value, own, op.site))]
        return found[0].bare(ancestry=blend(each.ancestry for each in found)) if found else None
    kind = kind_of(table)
    if kind is None or kind.names(table) is None:
        whole = op.rows(table)
        return whole and whole.bare(ancestry=new_column(whole.ancestry, same_row=False))
    return models.narrowed(op, table, columns=list(names))


def _used(lineage: Lineage | None, positions: Any, op: Op) -> Lineage | None:
    if lineage is None or lineage.rows is None or positions is None:
        return lineage
    return lineage.but(rows=lineage.rows.take(positions, op.site), index=None)


def _specified(op: Op, found: Specification, labels: Any, learned: Learned = NOTHING) -> Lineage:
    data = (op.argument(0), op.argument("exog"), op.argument("data"))
    others = [value for value, _ in op.arguments() if all(value is not each for each in data)]
    learned = merged(learned, models.shaped_by(op, others, None))
    inherited = models.from_labels(found.labels, labels)
    return Lineage(Ancestry(learned), detail=found._replace(from_labels=inherited))


@handler("statsmodels.[A-Z]*")
def _constructed(op: Op) -> Lineage | None:
    if not is_instance(op.result, "statsmodels.Model"):
        return unknown.constructed(op)
    endog, exog = op.argument(0), op.argument("exog")
    features = None if exog is None else op.rows(exog, op.data(endog))
    labels = op.rows(endog, features)
    missing = state_of(state_of(op.result).get("data")).get("missing_row_idx")
    if missing and labels is not None and labels.rows is not None:
        kept = np.delete(np.arange(len(labels.rows)), missing)
        features, labels = _used(features, kept, op), _used(labels, kept, op)
    return _specified(op, Specification(features, labels), endog)


@handler("statsmodels.Model.from_formula")
def _from_formula(op: Op) -> Lineage:
    formula, table = op.argument("formula"), op.argument("data")
    if not is_a(formula, str):
        return Lineage(detail=Specification(None, None))
    left, _, right = formula.partition("~")
    targets, terms = names_in(left), names_in(right)
    kind = kind_of(table)
    names = kind.names(table) if kind else list(table) if is_a(table, dict) else None
    if names is not None and re.search(r"(?<![\w.)])\.(?![\w.])", right):
        removed = _REMOVED.findall(right)
        terms += [name for name in names if name not in targets and name not in removed]
    features, labels = (columns_of(op, table, each) for each in (terms, targets))
    labels = labels and labels.bare()
    learned, positions = NOTHING, None
    if labels is not None and labels.rows is not None and len(op.result.endog) != len(labels.rows):
        # A subset was asked for, or rows with missing values were left out.
        index = table.index if is_instance(table, "pandas.DataFrame") else None
        if index is not None and index.is_unique:
            positions = index.get_indexer(op.result.data.row_labels)
        elif op.argument("subset") is not None:
            labels = features = None
            learned = sources.unknown_step(op.site, "a subset of rows whose labels repeat")
    found = Specification(
        _used(features, positions, op), _used(labels, positions, op), terms=tuple(terms)
    )
    is_frame = is_instance(table, "pandas.DataFrame") and targets and targets[0] in table.columns
    return _specified(op, found, table[targets[0]] if is_frame else op.result.endog, learned)

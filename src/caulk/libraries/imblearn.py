"""imbalanced-learn: samplers and metrics. Its pipelines and ensembles are plain estimators."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from typing import Any

from caulk.core.lazy import np
from caulk.flow import matching, replays
from caulk.flow.calls import is_instance
from caulk.flow.kinds import shape_of
from caulk.flow.operation import Op
from caulk.libraries import Call, Event, Resample, summary
from caulk.libraries.sklearn import structure
from caulk.libraries.sklearn.metrics import metric
from caulk.record.rows import RowSet

_BY_CHANCE = ("imblearn.RandomOverSampler", "imblearn.RandomUnderSampler")


@summary("imblearn.SamplerMixin.fit_resample", "imblearn.Pipeline.fit_resample")
def fit_resample(call: Call) -> Iterator[Event]:
    sampler = call.receiver
    data, labels = call.result[:2] if call.finished else (None, None)
    learns = not all(is_instance(step, *_BY_CHANCE) for step in structure.leaves(sampler))
    positions = vars(sampler).get("sample_indices_")
    yield Resample(sampler, call.argument(0), call.argument(1), data, labels, positions, learns)


summary("imblearn.metrics.*_score", "imblearn.metrics.classification_report_imbalanced")(metric)


def _stacked(one: Any, other: Any) -> Any:
    if hasattr(one, "iloc"):
        return sys.modules["pandas"].concat([one, other])
    if hasattr(one, "nnz"):
        return sys.modules["scipy.sparse"].vstack([one, other]).tocsr()
    return np.concatenate([one, other])


@replays.WITHOUT_ROWS.register("imblearn.SamplerMixin.fit_resample")
def _from_the_other_rows(op: Op, withheld: RowSet) -> None:
    """As many new rows in the same places, so that the split deals the real rows as before."""
    data, labels = op.argument(0), op.argument(1)
    kept, count = replays.kept_positions(op, [data, labels], withheld)

    def new_rows(given: Any, made: Any) -> Any:
        positions = matching.positions_by_content(given, made, partial=True)
        if (positions >= 0).sum() < shape_of(given)[0]:
            raise ValueError("the sampler drops rows, which can then not be scored")
        return positions < 0

    def run() -> tuple[Any, Any]:
        twin = copy.deepcopy(op.receiver)
        whole, classes = op.function(data, labels)
        state, part = np.random.get_state(), replays.take(data, kept)
        others, their_classes = twin.fit_resample(part, replays.take(labels, kept))
        np.random.set_state(state)
        slots, pool = new_rows(data, whole), new_rows(part, others)
        order, mine, theirs = np.arange(len(slots)), np.ravel(classes), np.ravel(their_classes)
        for each in np.unique(mine[slots]):
            wanted = np.flatnonzero(slots & (mine == each))
            offered = np.flatnonzero(pool & (theirs == each))
            order[wanted] = len(slots) + offered[np.arange(len(wanted)) % len(offered)]
        result = replays.take(_stacked(whole, others), order)
        return result.set_axis(whole.index) if hasattr(whole, "iloc") else result, classes

    if 0 < len(kept) < count:
        op.run = run
        replays.as_if_without(op, withheld)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caulk.data import intervals
from caulk.data.intervals import Spans

SPANS = st.lists(
    st.tuples(st.integers(-20, 20), st.integers(1, 15), st.integers(0, 2)), max_size=14
)


def build(spans, scale=1):
    start, length, scope = np.array(spans, np.int64).reshape(-1, 3).T
    return Spans.of(start * scale, (start + length) * scale, scope)


def by_row(spans, values):
    return values[np.argsort(spans.rows)].tolist()


def shared(a, b):
    return min(a[0] + a[1], b[0] + b[1]) - max(a[0], b[0]) if a[2] == b[2] else -np.inf


@settings(max_examples=200)
@given(SPANS, SPANS, st.integers(0, 3), st.booleans(), st.sampled_from([1, 0.25, 2**55]), st.data())
def test_every_question_agrees_with_brute_force(left, right, margin, closed, scale, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intervals, "_CHUNK", data.draw(st.sampled_from([1, 5, 100])))
        a, b = build(left, scale), build(right, scale)
        pairs = [
            (i, j)
            for i, x in enumerate(left)
            for j, y in enumerate(right)
            if shared(x, y) + margin + closed > 0
        ]
        counts = [sum(i == row for i, _ in pairs) for row in range(len(left))]
        assert by_row(a, a.counts(b, margin * scale, closed=closed)) == counts
        assert by_row(a, a.meets(b, margin * scale, closed=closed)) == [c > 0 for c in counts]
        for limit in (None, data.draw(st.integers(0, 10))):
            i, j = a.pairs(b, margin * scale, closed=closed, limit=limit)
            assert list(zip(a.rows[i], b.rows[j], strict=True)) == pairs[:limit]

        shares = [shared(x, y) / min(x[1], y[1]) for x in left for y in right]
        assert a.worst_overlap(b) == pytest.approx(max([0, *shares]))
        ticks = {(scope, t) for start, n, scope in right for t in range(start, start + n)}
        covered = [np.mean([(k, t) in ticks for t in range(s, s + n)]) for s, n, k in left]
        assert by_row(a, a.coverage(b)) == pytest.approx(covered)
        union = b.merged()
        assert sum((union.end - union.start).tolist()) == len(ticks) * scale


@given(SPANS, SPANS)
def test_the_linear_test_for_many_splits_agrees_with_brute_force(left, right):
    pool = build(left + right)
    met = pool.meeting_test()(pool.rows[None] >= len(left))[0]
    assert by_row(pool, met)[: len(left)] == [any(shared(x, y) > 0 for y in right) for x in left]


def test_ten_billion_pairs_are_counted_without_being_built():
    spans = Spans.of(np.zeros(100_000, np.int64), np.ones(100_000, np.int64))
    assert spans.counts(spans).sum() == 10**10
    assert len(spans.pairs(spans, limit=10)[0]) == 10

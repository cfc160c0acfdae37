import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from caulk import InputError
from caulk.data import fingerprints
from caulk.data.fingerprints import as_text, first_copies, from_text, row_fingerprints, same_rows

NUMBERS = [[1, 0, 2], [0, 0, 0], [-3, 4, 0]]
MIXED = {
    "id": [2**60, 2**60 + 1, None],
    "x": [0.5, None, -0.0],
    "flag": [True, False, True],
    "name": ["a", None, "é"],
    "at": [datetime.datetime(2020, 1, 2, 3, 4, 5, 6), None, datetime.datetime(1960, 1, 1)],
}
MIXED_ROWS = [list(row) for row in zip(*MIXED.values(), strict=True)]


def assert_same(a, b):
    prints = row_fingerprints(a)
    assert prints.dtype == np.uint64
    assert prints.tolist() == row_fingerprints(b).tolist()
    rows = np.arange(len(prints))
    assert same_rows(a, rows, b, rows).all()
    assert not same_rows(a, rows, b, np.roll(rows, 1)).any()


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: np.array(rows, np.int8),
        lambda rows: np.array(rows, ">f4"),
        lambda rows: np.array(rows, complex),
        lambda rows: np.array(rows, np.longdouble),
        lambda rows: np.array(rows, object),
        lambda rows: np.asfortranarray(rows)[:, :, None],
        lambda rows: np.rec.fromrecords(rows),
        lambda rows: [np.array(row) for row in rows],
        lambda rows: [[decimal.Decimal(cell) for cell in row] for row in rows],
        lambda rows: pd.Series(rows),
        lambda rows: pd.DataFrame(rows, index=[5, 3, 3], columns=list("aab")),
        lambda rows: pd.DataFrame(rows).astype({0: "Int64", 1: float, 2: "category"}),
        lambda rows: pl.DataFrame(rows, orient="row"),
        sparse.csr_matrix,
        sparse.coo_array,
    ],
)
def test_the_container_does_not_matter(convert):
    assert_same(convert(NUMBERS), NUMBERS)
    assert_same(convert(NUMBERS), convert(NUMBERS))


def test_tensors_are_read_even_when_they_need_gradients():
    import torch

    assert_same(torch.tensor(NUMBERS, dtype=torch.bfloat16, requires_grad=True), NUMBERS)


def test_mixed_frames_agree_across_libraries():
    frame = pd.DataFrame({**MIXED, "id": pd.array(MIXED["id"], dtype="Int64")})
    for other in (frame, frame.astype(object).to_numpy(), pl.DataFrame(MIXED), pa.table(MIXED)):
        assert_same(other, MIXED_ROWS)


def test_an_instant_is_the_same_in_any_zone_and_unit():
    times = pd.Series(pd.to_datetime(["2020-01-01 00:00:01", "2021-01-01 00:00:00"]))
    assert_same(times.astype("M8[s]"), times.astype("M8[ns]"))
    assert_same(times, times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    assert_same(times - times[1], [datetime.timedelta(days=-366, seconds=1), datetime.timedelta()])


def test_sparse_storage_does_not_matter():
    untidy = sparse.csr_matrix(([1, 0, 1, 2, np.nan], [1, 2, 1, 0, 0], [0, 4, 5]), shape=(2, 3))
    assert_same(untidy, sparse.csc_matrix([[2, 2, 0], [np.nan, 0, 0]]))
    assert untidy.nnz == 5


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([[2**60, 0.5]], [[2**60 + 1, 0.5]]),
        (np.array([2**63 + 1], np.uint64), np.array([2.0**63])),
        (np.float32([0.1]), np.float64([0.1])),
        ([[1, 2]], [[2, 1]]),
        ([[1, 0]], [[1]]),
        ([[1, "a"]], [["1", "a"]]),
        ([["ab", "c"]], [["a", "bc"]]),
        ([""], [None]),
        ([[-1.0, -1.0]], [[1.0, 1.0]]),
        ([{"a": 1}], [{"b": 1}]),
    ],
)
def test_different_content_differs(a, b):
    assert row_fingerprints(a)[0] != row_fingerprints(b)[0]
    assert not same_rows(a, [0], b, [0])[0]


def test_a_ragged_row_has_the_fingerprint_that_it_has_alone():
    rows = [[1, 2, 3], [4], [], ["a", 2], np.eye(2), "text"]
    assert row_fingerprints(rows).tolist() == [row_fingerprints([row])[0] for row in rows]


def test_regular_rows_do_not_collide():
    bits = (np.arange(2**18)[:, None] >> np.arange(18)) & 1
    for rows in (bits, 2.0 * bits - 1, np.indices((512, 512)).reshape(2, -1).T):
        assert len(np.unique(row_fingerprints(rows))) == len(rows)


CELLS = st.sampled_from([0, 1, 1.0, -0.0, True, None, float("nan"), "a", "", 2**60, 2**60 + 1])


@given(st.lists(st.lists(CELLS, min_size=1, max_size=2), max_size=25), st.booleans())
def test_first_copies_agree_with_brute_force_even_if_every_hash_collides(rows, collide):
    plain = [[None if cell != cell else cell for cell in row] for row in rows]
    with pytest.MonkeyPatch.context() as patch:
        if collide:
            patch.setattr(fingerprints, "_mix", np.zeros_like)
        assert first_copies(rows)[0].tolist() == [plain.index(row) for row in plain]


def test_version_1_never_changes_and_needs_only_numpy():
    code = (
        "import sys; from caulk.data.fingerprints import *;"
        "print(*as_text(row_fingerprints([[1, 0.5, 'a', None, 2**60 + 1, {'x', 'y'}]])));"
        "assert not {'pandas', 'scipy', 'narwhals'} & set(sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "v1-b5b3241731134af5\n"
    )


def test_stored_fingerprints_round_trip_and_foreign_ones_are_refused():
    prints = row_fingerprints(NUMBERS)
    assert from_text(as_text(prints)).tolist() == prints.tolist()
    for foreign in ("ab" * 32, "v1--" + "1" * 15, "v1-0x" + "1" * 14):
        with pytest.raises(InputError, match="not a version 1"):
            from_text([foreign])


@pytest.mark.parametrize("data", [[object()], iter([1]), "text", 3, pl.LazyFrame({"a": [1]})])
def test_what_has_no_readable_content_is_refused(data):
    with pytest.raises(InputError, match="cannot"):
        row_fingerprints(data)

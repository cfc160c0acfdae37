import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from caulk.data import chance
from caulk.data.fingerprints import row_fingerprints


def equal_rows(train, test):
    return int(np.isin(row_fingerprints(test), row_fingerprints(train)).sum())


@pytest.mark.parametrize(
    "held_as", [np.asarray, pd.DataFrame, pl.DataFrame, scipy.sparse.csr_matrix]
)
@pytest.mark.parametrize("levels", [(2, 3, 60, 40), (5000,), (7, 7, 7, 7, 7)])
def test_the_expected_number_is_that_of_independent_draws(levels, held_as):
    train, test = np.random.default_rng(0).integers(0, levels, (2, 2000, len(levels)))
    rates = chance.match_rates(chance.columns_in(held_as(train)))
    expected, count = chance.expected_matches(rates, 2000, 2000), equal_rows(train, test)
    assert 0.8 * count < expected < 1.5 * count
    assert chance.weigh(count, 2000, expected) == "chance"


def test_columns_that_depend_on_each_other_do_not_prove_copies():
    codes = np.random.default_rng(0).integers(0, 6, (2, 1000, 6))
    train, test = np.eye(6)[codes].reshape(2, 1000, 36)
    rates = chance.match_rates(chance.columns_in(train))
    expected = chance.expected_matches(rates, 1000, 1000)
    repeats = np.unique(row_fingerprints(train), return_counts=True)[1]
    factor = chance.dependence(rates, [repeats])
    assert chance.weigh(equal_rows(train, test), 1000, expected, factor) == "likely"
    assert chance.weigh(500, 1000, expected, factor) == "certain"


@pytest.mark.parametrize(
    "table",
    [
        np.random.default_rng(0).normal(size=(300, 2)),
        np.random.default_rng(0).integers(0, 2, (300, 30, 30)),
        scipy.sparse.random(300, 50_000, density=0.0004, random_state=0).astype(bool),
        [f"The sentence with the number {at}" for at in range(300)],
    ],
)
def test_one_equal_row_of_rich_data_is_a_copy(table):
    expected = chance.expected_matches(chance.match_rates(chance.columns_in(table)), 100, 300)
    assert chance.weigh(1, 100, expected) == "certain"

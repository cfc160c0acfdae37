"""Every command and Python argument reads the same forms of dates."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest

from caulk import InputError, lookahead
from caulk.splits import audit_split
from caulk.tables import read_table

DAYS = [dt.datetime(2024, 1, 1) + dt.timedelta(weeks=week) for week in range(10)]
FORMS = [
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%y %I:%M %p",
    "%d-%b-%y",
    "%A, %B %d, %Y",
    "%Y/%m/%d %H:%M:%S.%f",
    "%G-W%V",
]


@pytest.fixture(params=FORMS)
def texts(request):
    return [day.strftime(request.param) for day in DAYS]


def test_a_table_reads_the_form(texts):
    assert (read_table({"t": texts}).times("t") == np.array(DAYS, "M8[ns]")).all()


def test_a_clock_and_its_cutoff_read_the_form(texts):
    kept = lookahead.truncate(pd.DataFrame({"t": texts}), "t", texts[5])
    assert list(kept.t) == texts[:6]


def test_a_split_reads_the_form(texts):
    assert not audit_split(range(6), range(6, 10), time=texts, time_order=True).errors
    report = audit_split(range(6, 10), range(6), time=texts, time_order=True)
    assert [finding.rule for finding in report.errors] == ["train-on-future"]


def test_a_split_does_not_guess_between_day_and_month():
    with pytest.raises(InputError, match="'01/02/2024' is ambiguous"):
        audit_split([0], [1], time=["01/02/2024", "02/03/2024"])


def test_the_error_survives_the_way_back_from_another_process():
    with pytest.raises(InputError, match="row 0: '01/02/2024' in column 't' is ambiguous") as info:
        read_table({"t": ["01/02/2024"]}).times("t")
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)

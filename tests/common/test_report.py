import datetime
import decimal
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caulk import Finding, InputError, LeakError, Location, Report, Skipped
from caulk.core.errors import did_you_mean, require
from caulk.core.strict_json import capped, to_json
from caulk.splits import audit_split


def report(*severities, checked=("a-rule",), **fields):
    findings = [Finding("a-rule", severity, "message") for severity in severities]
    return Report(check="run", findings=findings, checked=checked, **fields)


@pytest.mark.parametrize(
    ("given", "status"),
    [
        (report(), "pass"),
        (report("warning", "note"), "pass"),
        (report("error"), "fail"),
        (report("warning", fail_on="warning"), "fail"),
        (report("note", fail_on="warning"), "pass"),
        (report("error", fail_on="never"), "pass"),
        (report(skipped=[Skipped("b", "why")]), "pass"),
        (report(checked=()), "incomplete"),
        (report(incomplete="it raised"), "incomplete"),
        (report("error", incomplete="it raised"), "fail"),
        (report("error", incomplete="it raised", fail_on="never"), "incomplete"),
    ],
)
def test_the_status(given, status):
    assert (given.status, given.ok) == (status, status == "pass")
    assert given.summary().splitlines()[-1].startswith(f"{status}: ")
    assert pickle.loads(pickle.dumps(given)) == given
    if status != "pass":
        with pytest.raises(LeakError, match=status) as raised:
            given.raise_if_failed()
        assert raised.value.report is given


def test_a_misspelt_threshold_is_refused():
    with pytest.raises(InputError, match="did you mean 'warning'"):
        report().replace(fail_on="warnings")


def test_a_finding_keeps_four_locations_and_no_code_in_json():
    places = [Location("cause", "a.ipynb", line, 2, "secret") for line in range(1, 7)]
    listed = Finding("a-rule", "error", "m", locations=places).to_dict()["locations"]
    assert listed == [
        {"role": "cause", "file": "a.ipynb", "cell": 2, "line": n} for n in (1, 2, 3, 4)
    ]


def test_a_finding_answers_to_leakfences_names():
    windows = [(0, 5), (2, 7), (4, 9)]
    found = audit_split([0, 1], [1, 2], subject=[0] * 3, sample_range=windows).violations
    assert [it.check for it in found] == ["index_overlap", "temporal_overlap", "group_overlap"]
    assert found[1].details["n_pairs"] == 4
    assert Finding("run-overlap", "error", "m").check == "run-overlap"
    with pytest.raises(AttributeError):
        found[0].check = "other"


def test_errors_survive_pickle():
    error = pickle.loads(pickle.dumps(InputError("what", hint="how")))
    assert str(error) == "what; how"
    assert pickle.loads(pickle.dumps(LeakError("m", report()))).report == report()


def test_hints():
    assert did_you_mean("TEXT ", ["id", "Text"]) == "did you mean 'Text'?"
    assert did_you_mean("zzz", range(20)).endswith("'11' and 8 more")
    with pytest.raises(InputError, match="it needs a-package; run: pip install a-package"):
        require("not_installed.part", "it", package="a-package")


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (float("nan"), None),
        (-np.inf, "-inf"),
        (np.float32(0.5), 0.5),
        (np.longdouble(2), 2.0),
        (np.uint64(2**63), 2**63),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.array([[1.0, np.nan]]), [[1.0, None]]),
        (np.array(3), 3),
        (np.datetime64("2024-01-02"), "2024-01-02"),
        (np.timedelta64("NaT", "s"), None),
        (pd.NA, None),
        (pd.NaT, None),
        (pd.Timestamp("2024-01-02", tz="UTC"), "2024-01-02T00:00:00+00:00"),
        (datetime.timedelta(hours=1), "1:00:00"),
        (decimal.Decimal("1.10"), "1.10"),
        ({2, 1}, [1, 2]),
        ({np.int64(1): (2,), None: 3}, {"1": [2], "None": 3}),
        (Path("a"), "a"),
    ],
    ids=repr,
)
def test_strict_json(value, plain):
    assert json.dumps(to_json(value), allow_nan=False) == json.dumps(plain)


@given(
    st.recursive(
        st.floats() | st.text() | st.binary() | st.dates() | st.complex_numbers(),
        lambda inner: st.tuples(inner, inner) | st.dictionaries(st.floats() | st.text(), inner),
        max_leaves=6,
    )
)
def test_any_evidence_survives_json(value):
    data = Finding("a-rule", "error", "m", evidence={"value": value}).to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data


def test_a_capped_list_says_so_and_keeps_the_count():
    assert capped("a", range(99)) == {"a": [*range(20)], "a_total": 99, "a_capped": True}
    assert capped("a", [1]) == {"a": [1], "a_total": 1, "a_capped": False}

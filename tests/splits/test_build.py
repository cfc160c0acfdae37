import dataclasses
import itertools
import multiprocessing
import pickle
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score

from caulk import InputError, LeakError
from caulk.splits import (
    WindowedKFold,
    WindowedPartition,
    assess_once,
    audit_cv,
    audit_split,
    reset_assessments,
    split_windowed,
)

SUBJECT, SESSION = np.arange(200) // 20, np.arange(200) // 10 % 2
RANGES = (np.arange(200) % 20)[:, None] * 5 + [0, 10]


def test_the_indices_are_arrays_and_the_seed_decides():
    part = split_windowed(SUBJECT, seed=0)
    assert np.zeros((200, 3))[part.train_idx].shape == (160, 3)
    assert part == split_windowed(SUBJECT, seed=0) == pickle.loads(pickle.dumps(part))
    held = {s for seed in range(40) for s in SUBJECT[split_windowed(SUBJECT, seed=seed).test_idx]}
    assert len(held) == 10


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("test_frac", [0.2, 0.5, 0.9])
def test_cross_session_keeps_a_training_session_and_purges_overlaps(seed, test_frac):
    given = (SUBJECT, SESSION, RANGES, SUBJECT, "cross-session")
    part = split_windowed(*given, test_frac, seed)
    assert set(SUBJECT[part.test_idx]) <= set(SUBJECT[part.train_idx])
    assert len(part.test_idx) == 200 * min(test_frac, 0.5)
    assert len(part.train_idx) == 200 - len(part.test_idx) * 11 // 10
    assert audit_split(part.train_idx, part.test_idx, *given).findings == []


@pytest.mark.parametrize(("sizes", "n_test"), [([600, 100, 100, 100, 100], 200), ([90, 10], 10)])
def test_the_share_is_the_nearest_that_whole_groups_allow(sizes, n_test):
    subject = np.repeat(range(len(sizes)), sizes)
    assert {len(split_windowed(subject, seed=seed).test_idx) for seed in range(10)} == {n_test}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("sizes", "test_frac"), [([99, 1], 0.5), ([97, 1, 2], 0.2), ([99, 1], 0.9)]
)
def test_a_share_that_whole_groups_cannot_reach_is_refused(sizes, test_frac, seed):
    with pytest.raises(InputError, match=r"subjects are too few or too unequal .* of the 100 rows"):
        split_windowed(np.repeat(range(len(sizes)), sizes), test_frac=test_frac, seed=seed)


def test_a_gap_that_leaves_hardly_any_training_is_refused():
    ranges = np.c_[np.arange(100), np.arange(100) + 1]
    with pytest.raises(InputError, match=r"too short .* trains on 2 and tests on 20"):
        split_windowed([1] * 100, sample_range=ranges, paradigm="within-session", gap=78)


@pytest.mark.parametrize("seed", range(5))
def test_two_spellings_of_a_subject_stay_on_one_side(seed):
    subject = ["1", "01", "2", "2.0", "3", "3 ", "4", "5"]
    part = split_windowed(subject, test_frac=0.5, seed=seed)
    assert audit_split(part.train_idx, part.test_idx, subject, paradigm="cross-subject").ok


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 30)), min_size=4, max_size=8),
    st.floats(0.01, 0.99),
    st.booleans(),
    st.integers(0, 9),
)
def test_the_share_agrees_with_trying_every_choice(groups, test_frac, by_session, seed):
    owner, sizes = np.array(groups).T
    owner, group = owner * by_session, np.repeat(range(len(sizes)), sizes)
    given = (owner[group], group, None, None, "cross-session") if by_session else (group,)
    masks = map(np.array, itertools.product([False, True], repeat=len(sizes)))
    totals = [sizes[m].sum() for m in masks if m.any() and set(owner[~m]) == set(owner)]
    target = test_frac * sizes.sum()
    try:
        part = split_windowed(*given, test_frac=test_frac, seed=seed)
    except InputError:
        nearest = min(abs(t - target) for t in totals)
        assert nearest >= 0.75 * min(target, sizes.sum() - target) - 1e-6
        return
    assert abs(len(part.test_idx) - target) == pytest.approx(min(abs(t - target) for t in totals))
    assert set(owner[group[part.train_idx]]) == set(owner)
    assert not set(group[part.train_idx]) & set(group[part.test_idx])


@pytest.mark.parametrize("paradigm", ["cross-subject", "cross-session"])
def test_very_many_groups_still_meet_the_share(paradigm):
    group = np.repeat(np.arange(30_000), np.random.default_rng(0).integers(1, 6, 30_000))
    subject = group // 3 if paradigm == "cross-session" else group
    part = split_windowed(subject, group, paradigm=paradigm, seed=0)
    assert len(part.test_idx) == round(0.2 * len(group))
    assert audit_split(part.train_idx, part.test_idx, subject, group, paradigm=paradigm).ok
    assert paradigm == "cross-subject" or set(subject[part.train_idx]) == set(subject)


def test_within_session_cuts_each_recording_in_time():
    part = split_windowed(SUBJECT[::-1], None, RANGES[::-1], paradigm="within-session", gap=5)
    assert set(RANGES[::-1][part.test_idx, 0]) == {80, 85, 90, 95}
    assert (len(part.test_idx), RANGES[::-1][part.train_idx, 1].max()) == (40, 75)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"subject": SUBJECT, "test_frac": 20}, "between 0 and 1"),
        ({"subject": SUBJECT, "test_frac": float("nan")}, "between 0 and 1"),
        ({"subject": [1, 1]}, "two subjects"),
        ({"subject": []}, "no rows"),
        ({"subject": [1, None, 2]}, "row 1 has no subject"),
        ({"subject": [1, 2], "session": [1, 1], "paradigm": "cross-session"}, "two sessions"),
        ({"subject": [1, 1], "paradigm": "within-session"}, "needs windows"),
        ({"subject": [1, 1], "sample_range": RANGES[:2], "paradigm": "within-session"}, "too few"),
    ],
)
def test_an_impossible_split_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        split_windowed(**given)


ROWS = st.lists(st.tuples(*[st.integers(0, n) for n in (3, 2, 2, 200, 9)]), min_size=6, max_size=30)
PARADIGMS = st.sampled_from(["within-session", "cross-session", "cross-subject"])


@settings(max_examples=100)
@given(ROWS, PARADIGMS, st.booleans(), st.sampled_from([None, 0.3]))
def test_every_split_that_we_build_passes_our_own_audit(rows, paradigm, recorded, gap):
    subject, session, recording, start, length = np.array(rows).T
    given = {
        "subject": subject,
        "session": session,
        "sample_range": np.c_[start, start + length + 1] * 0.1,
        "recording": recording if recorded else None,
        "paradigm": paradigm,
        "gap": gap,
    }
    try:
        part = split_windowed(**given, seed=0)
        folds = [(part.train_idx, part.test_idx), *WindowedKFold(2, **given).split()]
    except InputError:
        reject()
    assert audit_cv(folds, **given).ok
    if paradigm == "cross-session":
        assert all(set(subject[test]) <= set(subject[train]) for train, test in folds)


@pytest.mark.parametrize("paradigm", ["within-session", "cross-session", "cross-subject"])
@pytest.mark.parametrize("routing", [False, True])
def test_the_k_fold_splitter_works_in_scikit_learn(paradigm, routing):
    given = {"session": SESSION, "sample_range": RANGES, "paradigm": paradigm, "gap": 3}
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    cv, own = WindowedKFold(5, **given), WindowedKFold(5, subject=SUBJECT, seed=1, **given)
    with sklearn.config_context(enable_metadata_routing=routing):
        groups = {"params": {"groups": SUBJECT}} if routing else {"groups": SUBJECT}
        assert cross_val_score(DummyClassifier(), X, y, cv=cv, **groups).tolist() == [0.5] * 5
        assert GridSearchCV(DummyClassifier(), {}, cv=own).fit(X, y).n_splits_ == 5
    assert sorted(np.concatenate([test for _, test in own.split(X)])) == list(range(200))
    assert audit_cv(cv, X, y, SUBJECT, **given).findings == []
    with pytest.raises(InputError, match="X has 100 rows"):
        list(own.split(X[:100]))


@pytest.mark.parametrize("stored", [False, True])
def test_a_test_set_is_known_by_its_rows_their_metadata_and_its_name(stored, tmp_path):
    where = {"ledger": tmp_path / "ledger"} if stored else {}
    reset_assessments(**where)
    part = split_windowed(SUBJECT, seed=0)
    assess_once(part, "one", **where)
    assess_once(part, "two", **where)
    other_people = split_windowed(SUBJECT + 100, seed=0)
    assert other_people.test_idx.tolist() == part.test_idx.tolist()
    assess_once(other_people, "one", **where)
    grown = dataclasses.replace(
        part, train_idx=[*part.train_idx, 200], test_idx=part.test_idx[::-1]
    )
    with pytest.raises(LeakError, match="already assessed"):
        assess_once(grown, "one", **where)
    reset_assessments(**where)
    assess_once(part, "one", **where)


def test_one_more_training_row_does_not_make_a_new_test_set():
    reset_assessments()
    assess_once(split_windowed(["b"] * 2 + ["a"] * 8))
    with pytest.raises(LeakError):
        assess_once(split_windowed(["b"] * 2 + ["a"] * 9))


def claim(path):
    won = []
    for row in range(1, 15):
        try:
            assess_once(WindowedPartition([0], [row], "cross-subject"), ledger=path)
            won.append(row)
        except LeakError:
            pass
    return won


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_of_concurrent_processes_exactly_one_may_assess(tmp_path):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        won = pool.map(claim, [tmp_path / "ledger"] * 4, chunksize=1)
    assert sorted(itertools.chain(*won)) == list(range(1, 15))


def test_a_ledger_survives_a_kill_in_the_middle_of_a_write(tmp_path):
    path = tmp_path / "ledger"
    assess_once(WindowedPartition([0], [1], "cross-subject"), ledger=path)
    size = path.stat().st_size
    code = f"""
from caulk.splits.ledger import _opened
with _opened({str(path)!r}) as database:
    database.execute("PRAGMA cache_size = 1")
    database.execute("DELETE FROM assessed")
    database.executemany("INSERT INTO assessed VALUES (?, 0, 0)", ([n] for n in range(20000)))
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as writer:
        writer.stdout.readline()
        writer.kill()
    assert path.stat().st_size > size
    assert claim(path) == list(range(2, 15))


@pytest.mark.parametrize("content", [b"x", b"my notes\n" * 100, None])
def test_another_file_is_never_taken_for_a_ledger(content, tmp_path):
    path = tmp_path / "file"
    if content:
        path.write_bytes(content)
    else:
        database = sqlite3.connect(path)
        database.execute("CREATE TABLE mine (x)")
        database.close()
    before = path.read_bytes()
    with pytest.raises(InputError, match="not a caulk ledger"):
        claim(path)
    assert path.read_bytes() == before

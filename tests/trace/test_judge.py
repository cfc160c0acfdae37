"""The judge, on records that are written by hand: no script runs here."""

import dataclasses

import pytest

from caulk import InputError
from caulk.judge.conclusion import report_on
from caulk.record import schema, storage
from caulk.record.rows import RowSet
from caulk.record.schema import Hit, Place, Reason, Record

TRAIN, VALID, TEST, ALL = (RowSet.of(range(*ends)) for ends in [(60,), (60, 80), (80, 100), (100,)])
SOURCE = schema.DataSource("0f", "features.parquet", Place("train.py", 1), ALL)


def influence(kind, line, rows, **fields):
    return kind(id=str(line), place=Place("train.py", line), rows=rows, time=line, **fields)


FIT = influence(schema.Fit, 5, TRAIN, what="Ridge")
SCALER = influence(schema.Preprocessing, 2, ALL, what="StandardScaler")
CHOICE = influence(schema.Choice, 7, VALID, among=frozenset([Place("train.py", 6)]))
UNKNOWN = influence(schema.Unknown, 3, ALL, what="toolbox.scale()")
STOPPER = influence(schema.Unknown, 4, VALID, what="toolbox.stop()")
FAULT = influence(schema.Unknown, 8, RowSet(0, 0), what="an error", reason=Reason.FAULT)


def score(line, rows=TEST, **fields):
    given = {"untouched": rows, "fits": (Hit(FIT),), **fields}
    return schema.Score(place=Place("train.py", line), time=line, **given)


def record(*scores, **fields):
    return Record(sources=(SOURCE,), scores=scores, **fields)


VALIDATION = score(6, VALID, hits=(Hit(CHOICE, VALID),))
AFTER_CHOICE = score(9, history=frozenset([CHOICE]))
ON_TRAINING_ROWS = score(6, RowSet(0, 0), trained=TRAIN, fits=(Hit(FIT, TRAIN),))
CASES = {
    "nothing against it": (record(score(9)), ["clean"], "pass"),
    "a scaler on all rows": (record(score(9, hits=(Hit(SCALER, TEST),))), ["leaked"], "fail"),
    "some training rows": (record(score(9, trained=TRAIN)), ["leaked"], "fail"),
    "training rows alone": (record(ON_TRAINING_ROWS), ["training"], "incomplete"),
    "both kinds": (record(ON_TRAINING_ROWS, score(9)), ["training", "clean"], "pass"),
    "no score": (record(), [], "incomplete"),
    "no rows": (record(score(9, RowSet(0, 0))), ["unchecked"], "incomplete"),
    "no model": (record(score(9, fits=(), has_model=False)), ["unchecked"], "incomplete"),
    "a lost step": (record(score(9, lost=(UNKNOWN,))), ["unchecked"], "incomplete"),
    "a lost step beside a clean score": (
        record(score(6), score(9, lost=(UNKNOWN,))),
        ["clean", "unchecked"],
        "incomplete",
    ),
    "a lost step and a proved leak": (
        record(score(9, lost=(UNKNOWN,), hits=(Hit(SCALER, TEST),))),
        ["leaked"],
        "fail",
    ),
    "a choice and no test": (record(VALIDATION), ["leaked"], "fail"),
    "a choice and its test": (record(VALIDATION, AFTER_CHOICE), ["superseded", "clean"], "pass"),
    "a choice whose test is lost": (
        record(VALIDATION, dataclasses.replace(AFTER_CHOICE, lost=(UNKNOWN,))),
        ["unchecked", "unchecked"],
        "incomplete",
    ),
    "an unknown step on validation rows, and its test": (
        record(score(6, VALID, lost=(STOPPER,)), score(9, history=frozenset([STOPPER]))),
        ["superseded", "clean"],
        "pass",
    ),
    "a fault between two scores": (
        record(score(6), score(9, hits=(Hit(SCALER, TEST),)), lost=(FAULT,)),
        ["clean", "unchecked"],
        "incomplete",
    ),
    "a fault after the last score": (record(score(6), lost=(FAULT,)), ["clean"], "incomplete"),
    "a check that was asked for and did not run": (
        record(score(9, audits=(schema.NotRun("shared-group", "no column", was_asked=True),))),
        ["clean"],
        "incomplete",
    ),
    "shared groups": (
        record(score(9, audits=(schema.SharedGroups(4, "patient", ("p1",)),))),
        ["leaked"],
        "fail",
    ),
    "equal rows that chance explains": (
        record(score(9, audits=(schema.EqualRows(12, 20, 11.0, loaded=True),))),
        ["clean"],
        "pass",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_record_gets_its_verdicts_also_when_read_back(name):
    given, verdicts, status = CASES[name]
    report = report_on(given)
    assert ([line.verdict for line in report.scores], report.status) == (verdicts, status)
    again = storage.loads(storage.dumps(given))
    assert again == given
    assert report_on(again).to_dict() == report.to_dict()


def test_a_clean_verdict_names_its_source():
    assert report_on(record(score(9))).scores[0].reason == "clean from features.parquet on"


@pytest.mark.parametrize("reason", Reason)
def test_each_kind_of_loss_has_its_place_and_a_way_out(reason):
    report = report_on(record(score(9, lost=(dataclasses.replace(UNKNOWN, reason=reason),))))
    cause, _, way_out = report.incomplete.partition("); ")
    assert "train.py:3: toolbox.scale()" in cause
    assert way_out


@pytest.mark.parametrize(
    ("subject", "severity"), [(schema.Subject.MODEL, "note"), (schema.Subject.TRAINING, "warning")]
)
@pytest.mark.parametrize("what", ["stopping point", "anything else"])
def test_a_verdict_goes_by_the_kind_of_a_choice_and_not_by_its_name(subject, severity, what):
    choice = dataclasses.replace(CHOICE, subject=subject, what=what)
    drawn = score(9, VALID, hits=(Hit(choice, VALID),), chosen_by=frozenset([choice]), plotted=True)
    assert [finding.severity for finding in report_on(record(drawn)).findings] == [severity]


def test_a_record_of_a_later_version_is_refused():
    with pytest.raises(InputError, match="later version"):
        storage.loads(b'{"version": %d}' % (schema.VERSION + 1))

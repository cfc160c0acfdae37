import importlib.resources
import json

import jsonschema
import pytest

from caulk import Report
from caulk.project import stored
from caulk.render import render

SCHEMA = json.loads(importlib.resources.files("caulk").joinpath("report.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_the_schema_is_a_schema():
    VALIDATOR.check_schema(SCHEMA)


def test_every_checks_report_is_valid(report):
    assert report.status == "fail"
    VALIDATOR.validate(json.loads(render(report, "json")))


@pytest.mark.parametrize("check", ["run", "exec", "split", "overlap", "other"])
def test_a_check_that_could_not_start_is_valid(check):
    VALIDATOR.validate(Report(check=check, incomplete="no input").to_dict())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data.update(status="ok"),
        lambda data: data.update(ok=True),
        lambda data: data.pop("checked"),
        lambda data: data["findings"][0].update(severity="fatal"),
        lambda data: data["findings"][0]["locations"][0].update(line="3"),
        lambda data: data["figures"]["parts"][0]["report"]["figures"]["scores"][0].pop("verdict"),
    ],
)
def test_the_schema_refuses_a_spoilt_report(spoil, sample):
    data = sample("project").to_dict()
    spoil(data)
    assert not VALIDATOR.is_valid(data)


def test_the_schema_knows_the_stages_of_a_command(sample):
    data = sample("pipeline").to_dict()
    data["figures"]["stages"] = [{"script": "a.py"}]
    assert not VALIDATOR.is_valid(data)


@pytest.mark.parametrize("format", ["html", "json", "markdown", "sarif"])
@pytest.mark.parametrize("kind", ["guard", "split", "folds", "clock", "overlap", "features"])
def test_a_report_from_another_process_reads_the_same(kind, format, sample):
    carried = stored.load(json.loads(json.dumps(stored.dump(sample(kind)))))
    assert render(carried, format) == render(sample(kind), format)

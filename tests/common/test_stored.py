"""Files that a release wrote. They never change: a new format gets a new folder beside them."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from caulk import LeakError
from caulk.overlap import check_overlap
from caulk.project import stored
from caulk.render import FORMATS, render
from caulk.splits import assess_once, split_windowed
from tests.render.test_schema import VALIDATOR

VERSION_1 = Path(__file__).parent.parent / "stored" / "v1"
REPORT = json.loads((VERSION_1 / "report.json").read_text())


def fields(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    items = value if isinstance(value, list) else []
    return {path}.union(*(fields(item, path) for item in items))


@pytest.fixture
def old_project(project):
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    Path("pyproject.toml.txt").rename("pyproject.toml")
    Path("train.py.txt").rename("train.py")
    return project


def test_a_version_1_report_is_valid_and_opens():
    VALIDATOR.validate(REPORT)
    for part in REPORT["figures"]["parts"]:
        report = stored.load(part["report"])
        assert part["report"].items() <= report.to_dict().items()
        for format in FORMATS.values():
            assert report.findings[0].rule in render(report, format)


def test_a_version_1_configuration_and_baseline_still_accept_their_findings(old_project):
    code, report = old_project.check()
    assert (code, report["findings"]) == (0, [])
    assert len(report["waived"]) == len(REPORT["findings"])
    assert "does not say how large 1 of its leaks were" in old_project.err


def test_a_version_1_configuration_with_keep_parallel_still_opens(old_project):
    with open("pyproject.toml", "a") as file:
        file.write("\n[tool.caulk.run]\nkeep-parallel = true\n")
    code, report = old_project.check()
    assert (code, report["figures"]["parts"][0]["report"]["status"]) == (0, "pass")


def test_updating_a_version_1_baseline_keeps_its_findings_and_measures_them(old_project):
    before = json.loads(Path("baseline.json").read_text())["findings"]
    assert old_project.check("--update-baseline")[0] == 0
    after = json.loads(Path("baseline.json").read_text())
    assert after["version"] == 2
    assert all(
        old.items() <= new.items() for old, new in zip(before, after["findings"], strict=True)
    )
    assert [entry["size"]["rows"] for entry in after["findings"] if entry["code"]] == [30]
    assert old_project.check()[0] == 0
    assert "does not say" not in old_project.err


def test_a_version_1_ledger_still_knows_its_test_set(old_project):
    subjects = [f"s{n // 10}" for n in range(60)]
    partition = split_windowed(subject=subjects, paradigm="cross-subject", seed=0)
    with pytest.raises(LeakError, match="already assessed"):
        assess_once(partition, dataset="watch", ledger="ledger.db")
    assess_once(partition, dataset="another", ledger="ledger.db")


@pytest.mark.parametrize("name", ["matches.csv", "matches.jsonl"])
def test_a_version_1_file_of_matches_is_ours_to_replace_and_keeps_its_fields(name, old_project):
    def pairs():
        with open(name, newline="") as file:
            return list(csv.DictReader(file) if name.endswith("csv") else map(json.loads, file))

    (before,) = pairs()
    check_overlap("train.csv", "test.csv", text="text", matches=name)
    (after,) = pairs()
    assert before.items() <= after.items()


@pytest.mark.parametrize("name", ["report.json", "report.md", "report.sarif", "report.html"])
def test_a_version_1_report_is_ours_to_replace(name, old_project):
    before = Path(name).read_bytes()
    assert old_project.caulk("split", "windows.csv", "--report", name) == 1
    assert Path(name).read_bytes() != before


def test_todays_report_has_every_field_of_version_1(old_project):
    empty = {"format": "caulk-baseline", "version": 1, "findings": []}
    old_project.write("baseline.json", json.dumps(empty))
    code, report = old_project.check()
    assert code == 1
    assert fields(REPORT) <= fields(report)

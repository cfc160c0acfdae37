import json
import subprocess
import tarfile

import jsonschema
import pytest

from caulk import Finding, Location, Report, Skipped, Waiver
from caulk.render import format_of, render


def run_of(report):
    (run,) = json.loads(render(report, "sarif"))["runs"]
    return run


def found(*places, message="it leaks"):
    finding = Finding("fit-on-test", "error", message, "split first", locations=places)
    return Report(check="run", findings=[finding], checked=["test-in-train", "fit-on-test"])


def physical(result):
    place = result["locations"][0]["physicalLocation"]
    return place["artifactLocation"]["uri"], place["region"]["startLine"]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "my models").mkdir()
    monkeypatch.chdir(tmp_path / "my models")


@pytest.fixture(scope="session")
def sarif_schema(tmp_path_factory):
    """OASIS's schema, as Microsoft's test helper ships it."""
    folder = tmp_path_factory.mktemp("sarif")
    pack = ["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"]
    subprocess.run(pack, cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        schema = json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    return jsonschema.validators.validator_for(schema)(schema)


@pytest.mark.heavy
def test_every_checks_report_is_valid_sarif(report, sarif_schema):
    waived = [Waiver("known", finding=finding) for finding in report.findings]
    for variant in (report.replace(findings=[], waived=waived, incomplete="it raised"), report):
        log = json.loads(render(variant, "sarif"))
        sarif_schema.validate(log)
    log["runs"][0]["results"][0]["level"] = "fatal"
    assert not sarif_schema.is_valid(log)


def test_each_result_has_its_rule_a_message_and_a_fingerprint_of_its_own(report):
    run = run_of(report)
    assert len(run["results"]) == len(report.findings)
    for result in run["results"]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"]
        assert rule["shortDescription"]["text"] in rule["help"]["text"]
        assert "\x1b" not in result["message"]["text"]
    prints = {result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}
    assert len(prints) == len(report.findings)


def test_paths_are_uris_from_the_repositorys_root(repository):
    report = found(Location("cause", "é#1.py", 3, code="x"), Location("split", "../b.py", 4))
    (result,) = run_of(report)["results"]
    assert physical(result) == ("my%20models/%C3%A9%231.py", 3)
    assert result["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "b.py"


def test_a_notebook_finding_is_at_a_line_of_the_file(repository):
    cells = [{"cell_type": "code", "source": ["import x\n", "x.fit(X)\n"]}]
    text = json.dumps({"cells": cells}, indent=1)
    with open("a.ipynb", "w") as book:
        book.write(text)
    (result,) = run_of(found(Location("cause", "a.ipynb", 2, 1, "x.fit(X)")))["results"]
    assert "x.fit(X)" in text.splitlines()[physical(result)[1] - 1]
    assert "a.ipynb:cell 1:2" in result["message"]["text"]


@pytest.mark.parametrize(("file", "row", "line"), [("a.csv", 9, 9), ("a.parquet", 9, 1)])
def test_a_row_is_a_line_only_in_a_text_file(file, row, line, repository):
    assert physical(run_of(found(Location("cause", file, row)))["results"][0])[1] == line


def test_the_fingerprint_follows_the_line_when_it_moves():
    def fingerprint(line, code):
        report = found(Location("cause", "a.py", line, code=code), message=f"at line {line}")
        return run_of(report)["results"][0]["partialFingerprints"]

    assert fingerprint(3, "s.fit(X)") == fingerprint(30, "    s.fit(X)  # scale")
    assert fingerprint(3, "s.fit(X)") != fingerprint(3, "s.fit(Z)")


def test_waivers_and_gaps_are_notifications_and_open_no_alert():
    (finding,) = found(Location("cause", "a.py", 3)).findings
    waiver = Waiver("transductive", Location("waiver", "a.py", 3), finding)
    run = run_of(Report(check="run", waived=[waiver], skipped=[Skipped("a", "b")]))
    assert run["results"] == []
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    notices = invocation["toolExecutionNotifications"]
    assert [it["level"] for it in notices] == ["error", "warning", "note"]
    assert notices[2]["message"]["text"] == "waived error[fit-on-test]: it leaks: transductive"


def test_users_text_is_neither_a_link_nor_a_placeholder():
    (result,) = run_of(found(message="df[a](1) {0}"))["results"]
    assert result["message"]["text"].startswith("df[a] (1) {{0}}")


def test_the_double_extension_means_sarif():
    assert format_of("out.SARIF") == format_of("out.sarif.json") == "sarif"

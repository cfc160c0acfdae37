import pytest

from caulk import Finding, Location, Report
from caulk.core.waivers import Waivers, apply_waivers
from tests.trace.processes import notebook

WAIVER = "# caulk: ignore[fit-on-test] on purpose"


def waived(file, line, cell=None, code="fit(X)"):
    finding = Finding(
        "fit-on-test", "error", "m", "", 1, [Location("cause", file, line, cell, code)]
    )
    report = apply_waivers(Report(check="run", findings=[finding], checked=["fit-on-test"]))
    assert report.ok == bool(report.waived)
    return report.waived


@pytest.mark.parametrize(
    ("source", "line", "is_waived"),
    [
        (f"fit(X)  {WAIVER}", 1, True),
        (f"fit(X)  # noqa  {WAIVER}\r\n", 1, True),
        ("fit(X)  #caulk:ignore[test-in-train, fit-on-test]\n", 1, True),
        (f"fit(\n    X,\n)  {WAIVER}\n", 1, True),
        (f"a = [  {WAIVER}\n    fit(X),\n]\n", 2, True),
        (f"\ufeffif a:\n\tfit(X)  {WAIVER}\n", 2, True),
        ("fit(X)  # caulk: ignore[test-in-train]\n", 1, False),
        ("fit(X)  # caulk: ignore\n", 1, False),
        (f"fit(X, '{WAIVER}')\n", 1, False),
        (f"a = 1  {WAIVER}\nfit(X)\n", 2, False),
        (f"for a in b:  {WAIVER}\n    fit(X)\n", 2, False),
    ],
)
def test_a_comment_covers_its_statement_and_its_rules(source, line, is_waived, tmp_path):
    (tmp_path / "a.py").write_bytes(source.encode())
    assert bool(waived(str(tmp_path / "a.py"), line)) == is_waived


def test_the_report_lists_the_reason_and_the_place(tmp_path):
    (tmp_path / "a.py").write_text(f"fit(\n)  {WAIVER}\n")
    (waiver,) = waived(str(tmp_path / "a.py"), 1)
    assert (waiver.reason, waiver.location.line) == ("on purpose", 2)
    assert waiver.finding.rule == "fit-on-test"


@pytest.mark.parametrize("magic", ["%time fit(X)", "!echo it's (late\nfit(X)"])
def test_a_notebooks_magics_do_not_hide_a_waiver(magic, tmp_path):
    source = f"{magic}  {WAIVER}\nother(X)"
    book = tmp_path / "a.ipynb"
    book.write_text(notebook(source))
    line = magic.count("\n") + 1
    assert waived(str(book), line, cell=1)
    assert not waived(str(book), line + 1, cell=1)


def test_a_live_cell_is_waived_from_its_recorded_line():
    assert waived("<notebook>", 4, cell=2, code=f"    fit(X)  {WAIVER}")


def test_a_file_is_read_once_for_its_faults_and_its_waivers(tmp_path):
    book = tmp_path / "a.ipynb"
    book.write_text(notebook(f"fit(\n)  {WAIVER}", "other()  # caulk: ignore[fit-on-test] stale"))
    place = Location("cause", str(book), 1, 1, "fit(")
    findings = [Finding("fit-on-test", "error", "m", locations=[place])]
    report, waivers = Report(check="run", findings=findings, checked=["fit-on-test"]), Waivers()
    assert [(fault.place.cell, fault.is_stale) for fault in waivers.faults(report, [])] == [
        (2, True)
    ]
    book.unlink()
    assert waivers.apply(report).ok

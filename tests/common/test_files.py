"""Every option that writes a file replaces only what caulk wrote."""

import json
import os
import shutil
from pathlib import Path

import pytest

from caulk import InputError
from caulk.core.files import REPORT, OutputFile
from caulk.overlap import check_overlap
from tests.conftest import ROOT
from tests.render.samples import HONEST

COPIES = ("overlap", "train.csv", "test.csv", "--text", "text")
WINDOWS = ("split", str(ROOT / "examples" / "splits" / "windows.csv"))
WRITERS = [
    *((*COPIES, "--report", f"out.{end}") for end in ("json", "md", "html", "sarif")),
    *((*COPIES, "--matches", f"out.{end}") for end in ("csv", "jsonl")),
    *((*WINDOWS, "--plot", f"out.{end}") for end in ("png", "svg", "pdf", "jpg")),
]


@pytest.mark.parametrize("arguments", WRITERS, ids=lambda arguments: arguments[-1])
def test_a_file_is_replaced_only_if_caulk_wrote_it(arguments, project):
    file, mine = Path(arguments[-1]), '{"kind": "mine", "schema": 1, "tool": "caulk"}\n'
    file.write_text(mine)
    assert project.caulk(*arguments) == 2
    assert f"{file} is not a" in project.err
    assert (file.read_text(), project.out) == (mine, "")

    file.write_text("")
    assert project.caulk(*arguments) == 1
    first = file.stat()
    assert project.caulk(*arguments) == 1
    assert first.st_size
    assert file.stat().st_ino != first.st_ino


def test_a_data_file_that_was_taken_for_the_options_value_is_kept(project):
    before = Path("train.csv").read_text()
    assert project.caulk("overlap", "--matches", "train.csv", "new.csv", "test.csv") == 2
    with pytest.raises(InputError, match="not a file of matches"):
        check_overlap("new.csv", "test.csv", matches="train.csv")
    assert Path("train.csv").read_text() == before


def test_a_report_does_not_replace_a_baseline(project):
    shutil.copy(ROOT / "tests" / "stored" / "v1" / "baseline.json", "known.json")
    assert project.caulk(*COPIES, "--report", "known.json") == 2
    assert json.loads(Path("known.json").read_text())["format"] == "caulk-baseline"


@pytest.mark.parametrize("is_there", [False, True])
@pytest.mark.parametrize("then", ["file.close()", ""], ids=["closed", "left in the buffer"])
def test_results_that_the_script_writes_are_kept(is_there, then, project, caulk_command):
    if is_there:
        assert project.caulk(*COPIES, "--report", "results.json") == 1
    saving = f"file = open('results.json', 'w')\nfile.write('[0.9]')\n{then}\n"
    project.write("train.py", HONEST + saving)
    done = caulk_command("run", "--report", "results.json", "--report", "r.md", "train.py")
    assert (done.returncode, Path("results.json").read_text()) == (2, "[0.9]")
    assert "results.json was written while the check ran" in done.stderr
    assert "Safe to quote" in done.stderr
    assert Path("r.md").read_text().startswith("## caulk run: pass")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("r.txt", "cannot tell the report format"),
        ("train.csv/r.json", "train.csv is not a folder"),
        (".git", "folder"),
        ("long" * 100 + ".md", "cannot write"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_first(name, message, project):
    assert project.caulk(*COPIES, "--report", name) == 2
    assert message in project.err
    assert not project.out


def test_a_missing_folder_is_made_for_a_report_but_not_for_a_refused_command(project):
    assert project.caulk("overlap", "train.csv", "absent.csv", "--report", "out/a/r.json") == 2
    assert not Path("out").exists()
    assert project.caulk(*COPIES, "--report", "out/a/r.sarif") == 1
    assert "exact-copy" in Path("out/a/r.sarif").read_text()


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_even_a_file_of_ours_is_not_replaced_while_it_is_an_input(link, project):
    assert project.caulk(*COPIES, "--matches", "pairs.csv") == 1
    before = Path("pairs.csv").read_text()
    if link:
        link("pairs.csv", "other.csv")
    name = "other.csv" if link else "./pairs.csv"
    assert project.caulk("overlap", "pairs.csv", "pairs.csv", "--matches", name) == 2
    assert "is an input" in project.err
    assert Path("pairs.csv").read_text() == before


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    file, old = tmp_path / "r.md", "## caulk run: pass\n"
    file.write_text(old)

    def fail_half_way():
        with OutputFile(file, REPORT).replacing() as scratch:
            scratch.write_text("half")
            tmp_path.write_text("")

    with pytest.raises(InputError, match=r"cannot write .*r\.md: Is a directory"):
        fail_half_way()
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], old)


def test_a_private_file_stays_private(project):
    Path("r.json").touch(0o600)
    assert project.caulk(*COPIES, "--report", "r.json") == 1
    assert os.stat("r.json").st_mode & 0o777 == 0o600

"""docs/walkthrough.md, followed as a reader would follow it."""

import re
import shlex
import sys

import pytest

from tests.test_docs import PARSER, text_of
from tests.trace.processes import CAULK, start
from tests.trace.scratch import needs_scratch_copy

PROGRAMS = {"python": [sys.executable], "caulk": CAULK}
FIGURE = re.compile(r"\d\.\d{3,}")


def is_like(shown, printed):
    """Other versions of the libraries may grow a slightly different forest."""
    words, figures = (FIGURE.sub("#", line).split() for line in (shown, printed)), FIGURE.findall
    return next(words) == next(words) and [*map(float, figures(printed))] == pytest.approx(
        [*map(float, figures(shown))], abs=0.02
    )


def type_in(folder, session):
    """Run each command, which must end as its comment says and print the lines below it."""
    for command, *shown in (part.splitlines() for part in session.split("$ ")[1:]):
        program, *arguments = shlex.split(command, comments=True)
        done = start(folder, *PROGRAMS[program], *arguments)
        output = done.stdout + done.stderr
        assert done.returncode == int(command.partition("# exit code")[2] or 0), output
        printed = iter(output.splitlines())
        for line in filter(None, shown):
            assert any(is_like(line, each) for each in printed), f"{line!r} is not in:\n{output}"
        yield arguments[0]


def side_of(diff, without):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != without)


@needs_scratch_copy
def test_a_leak_is_found_priced_patched_and_kept_out(tmp_path):
    (tmp_path / ".git").mkdir()
    commands = []
    for block in PARSER.parse(text_of("docs/walkthrough.md")):
        language, _, title = block.info.partition(" title=")
        file = tmp_path / title.strip('"')
        if language == "console":
            commands += type_in(tmp_path, block.content)
        elif language == "diff":
            before, after = side_of(block.content, "+"), side_of(block.content, "-")
            file.write_text(file.read_text().replace(before, after))
        elif title:
            file.write_text(block.content)
    assert commands == ["train.py", "run", "fix", "fix", "run", "check", "check"]
    assert "Test AUC" in (tmp_path / "report.html").read_text()

"""Run each rule's examples, store their scores, and write docs/rules/.

python tools/rule_pages.py
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from caulk.core.rules import all_rules
from caulk.core.rules.example import FOLDER, SIDES, all_examples
from caulk.render import rule_page

DOCS = Path(__file__).resolve().parent.parent / "docs" / "rules"


def execute(example, side, *, checked=False):
    """The line in which one side prints its score, and its report if it makes one."""
    names, printed = {"__name__": "__main__"}, io.StringIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        source = example.setup + example.code(side, checked=checked)
        Path("example.py").write_text(source, encoding="utf-8")
        with contextlib.redirect_stdout(printed):
            exec(compile(source, str(Path("example.py").resolve()), "exec"), names)
    start = example.quoted if side == "wrong" else ""
    lines = [line for line in printed.getvalue().splitlines() if line.startswith(start)]
    return lines[-1], names.get("report")


def pages():
    written = {f"{name}.md": rule_page.as_markdown(rule) for name, rule in all_rules().items()}
    return {"README.md": rule_page.index_as_markdown(), **written}


def main():
    scores = {
        name: {side: execute(example, side)[0] for side in SIDES}
        for name, example in all_examples().items()
    }
    (FOLDER / "scores.json").write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
    DOCS.mkdir(exist_ok=True)
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()

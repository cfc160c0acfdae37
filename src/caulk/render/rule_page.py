"""A rule's explanation: as text for `caulk explain`, and as a page of the manual."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from caulk.core.plaintext import Line
from caulk.core.rules import Rule, all_rules
from caulk.core.rules.example import SIDES, all_examples, stored_scores

_WIDTH = 96
CHECKS = {
    "run": "caulk run",
    "holdout": "The holdout guard",
    "split": "caulk split",
    "clock": "caulk clock",
    "overlap": "caulk overlap",
    "lookahead": "caulk lookahead",
}


def _blocks(rule: Rule) -> Iterator[tuple[str, str]]:
    """The page as headings, prose and code."""
    yield "title", rule.name
    yield "prose", rule.mistake
    yield "heading", "Repair"
    yield "prose", rule.repair
    example = all_examples()[rule.name]
    scores = stored_scores()[rule.name]
    yield "heading", "Example"
    how = "" if example.check else " Save it with either one, and give the file to `caulk run`."
    yield "prose", f"Both versions start with this.{how}"
    yield "code", example.setup.strip()
    for side in SIDES:
        yield "heading", f"{side.capitalize()} ({scores[side]})"
        code = example.code(side) + "\nprint(report)" * bool(example.check)
        yield ("heavy code" if example.needs else "code"), code
    yield "prose", example.remark
    yield "heading", "What it cannot see"
    yield "prose", rule.blind_spots


def as_lines(rule: Rule) -> list[Line]:
    lines: list[Line] = []
    for kind, text in _blocks(rule):
        style = ""
        if kind.endswith("code"):
            text = textwrap.indent(text, "    ")
        elif kind == "prose":
            text = textwrap.fill(text, _WIDTH, break_on_hyphens=False)
        else:
            style, text = "strong", f"{text}\n{('=' if kind == 'title' else '-') * len(text)}"
        lines += [*([(style, line)] for line in text.split("\n")), []]
    return lines[:-1]


def as_markdown(rule: Rule) -> str:
    forms = {
        "title": "# {}",
        "heading": "## {}",
        "prose": "{}",
        "code": "```python\n{}\n```",
        "heavy code": "<!-- not run: it downloads a model -->\n```python\n{}\n```",
    }
    return "\n\n".join(forms[kind].format(text) for kind, text in _blocks(rule)) + "\n"


def _rules_of(check: str) -> list[Rule]:
    return [rule for rule in all_rules().values() if all_examples()[rule.name].command == check]


def index_as_lines(only: str = "") -> list[Line]:
    """The rules of every check, or of `only` one."""
    width = max(map(len, all_rules())) + 4
    lines: list[Line] = []
    for check in [only] if only else CHECKS:
        lines.append([("strong", CHECKS[check])])
        for rule in _rules_of(check):
            first, *rest = textwrap.wrap(rule.mistake, _WIDTH - width)
            lines.append([("note", f"  {rule.name}".ljust(width)), ("", first)])
            lines += [[("", " " * width + text)] for text in rest]
        lines.append([])
    if only:
        lines.append([("", "It may also report rules that are listed under another check.")])
    return [*lines, [("", "For the repair and an example: caulk explain RULE")]]


def index_as_markdown() -> str:
    lines = [
        "# Rules",
        "",
        "`caulk explain RULE` prints the same pages. A rule is listed under one check, though "
        "others may report it too. Each score is what the page's code prints, on generated data. "
        "To change a rule's severity or waive a finding, see [configuration](../configuration.md).",
    ]
    scores = stored_scores()
    for check, title in CHECKS.items():
        lines += ["", f"## {title}", "", "| Rule | Mistake | Wrong | Right |", "|---|---|---|---|"]
        for rule in _rules_of(check):
            cells = [f"[{rule.name}]({rule.name}.md)", rule.mistake]
            cells += [scores[rule.name][side] for side in SIDES]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"

"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from caulk import holdout
from caulk.cli import invoke
from tests.conftest import ROOT

PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [
        ROOT / "README.md",
        ROOT / "CONTRIBUTING.md",
        *sorted((ROOT / "docs").rglob("*.md")),
    ]
]
# tests/rules runs the examples that these pages are written from, and tests/trace the plugin.
RUN_ELSEWHERE = ("docs/rules/", "docs/libraries.md", "docs/walkthrough.md")
PRINTS = {"docs/holdout.md": "error[tuned-on-test]", "docs/splits.md": "error[shared-group]"}
PARSER = MarkdownIt("commonmark").enable("table")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def script(text):
    """The blocks to run as one script, in which each line keeps its number on the page."""
    lines, source = ["", *text.split("\n")], ""
    for token in PARSER.parse(text):
        if token.type == "fence" and token.info.split()[:1] == ["python"]:
            start = token.map[0]
            if not re.search(r"<!-- not run: \S.*-->", lines[start]):
                source += "\n" * (start + 1 - source.count("\n")) + token.content
    return source


def links(text):
    for block in PARSER.parse(text):
        for token in [block, *(block.children or [])]:
            if token.type in ("html_block", "html_inline"):
                yield from re.findall(r'\b(?:href|src|srcset)="([^"]+)"', token.content)
            elif target := token.attrGet("href") or token.attrGet("src"):
                yield target


def anchors(text):
    """The fragments that GitHub gives the headings."""
    tokens, seen = PARSER.parse(text), []
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[place + 1].children)
            name = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{seen.count(name)}" if name in seen else name
            seen.append(name)


def broken_links(page):
    for link in links(text_of(page)):
        parts = urlsplit(link)
        if parts.scheme or parts.netloc:
            continue
        target = (ROOT / page).parent / unquote(parts.path) if parts.path else ROOT / page
        to_heading = parts.fragment and target.suffix == ".md"
        if not target.exists() or (
            to_heading and unquote(parts.fragment) not in anchors(text_of(target))
        ):
            yield link


@pytest.mark.parametrize(
    "page", [it for it in PAGES if not it.startswith(RUN_ELSEWHERE) and script(text_of(it))]
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    source, file, folder = script(text_of(page)), tmp_path / "page.py", tmp_path / "empty"
    file.write_text(source, encoding="utf-8")
    folder.mkdir()
    monkeypatch.chdir(folder)
    names = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), names)
    for test in [it for it in names.values() if hasattr(it, "pytestmark")]:
        with holdout.guard() as guard:
            test()
        assert guard.ok
    if page in PRINTS:
        assert PRINTS[page] in capsys.readouterr().out


def test_each_command_that_the_readme_offers_finds_a_leak(monkeypatch, capsys):
    (block,) = (it for it in PARSER.parse(text_of("README.md")) if it.content.startswith("cd "))
    (_, folder), *commands = map(shlex.split, block.content.splitlines())
    monkeypatch.chdir(ROOT / folder)
    codes = {words[1]: invoke(words[1:]) for words in commands}
    assert codes == dict.fromkeys(["split", "clock", "overlap", "lookahead"], 1)
    assert "error[reads-future]: `mean_order`" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_the_links_resolve(page):
    assert list(broken_links(page)) == []


def test_only_a_block_marked_with_a_reason_is_passed_over():
    blocks = ["<!-- not run: why -->\n```python\na\n```", "<!-- not run -->\n```python\nb\n```"]
    page = "\n".join([*blocks, "- item\n  ```python\n  c\n  ```", "```console\nd\n```"])
    assert script(page) == "\n" * 6 + "b\n" + "\n" * 3 + "c\n"


def test_a_missing_file_and_a_missing_heading_are_broken_links(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('# A `b`\n[1](#a-b) [2](page.md#c) ![3](no.png) <img src="no.svg"> `[4](x)`')
    assert list(broken_links(page)) == ["page.md#c", "no.png", "no.svg"]

"""The picture of a pipeline, with the path from each cause to its score, and the same in words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.plaintext import CELL_STYLES, plural, printable
from caulk.core.report import Finding, Location, Report
from caulk.render.html.layout import Edge, in_order, lay_out
from caulk.render.html.scores import Score, findings_of, place, title_of
from caulk.render.html.stages import Graph, Node, graph_of

_MOST_BOXES = 80
_MOST_MARKS = 4
_MOST_FILES = 3
_MOST_IN_WORDS = 12
_MOST_CELLS = 36
# In pixels, for the 12px monospace font that the style sheet sets.
_CELL, _LINE, _PADDING = 7.3, 16, 10

Text = tuple[str, str]
"""A line in a box: its style and its words."""


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int
    style: str
    title: str
    lines: Sequence[Text]


@dataclass(frozen=True)
class Arrow:
    line: str
    head: str
    is_marked: bool


@dataclass(frozen=True)
class Path:
    rule: str
    cause: Location
    score: Location
    edges: frozenset[Edge]
    nodes: frozenset[int]
    words: str


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    paths: Sequence[Path]
    table: Sequence[Sequence[str]]
    """Each script, how often it ran, and what it read and wrote."""
    has_earlier: bool
    left_out: int


def _few(names: Iterable[str], most: int, noun: str) -> list[str]:
    names = list(names)
    rest = len(names) - most + 1
    return names if rest < 2 else [*names[: most - 1], f"and {plural(rest, f'more {noun}')}"]


def _files(names: Iterable[str], most: int = _MOST_IN_WORDS) -> str:
    return ", ".join(_few(names, most, "file"))


def _runs(node: Node) -> str:
    if node.earlier == node.runs:
        return "an earlier run" if node.runs == 1 else plural(node.runs, "earlier run")
    return plural(node.runs, "run") + f", {node.earlier:,} of them earlier" * bool(node.earlier)


def _leaks(report: Report) -> list[Finding]:
    return [found for found in findings_of(report) if found.locations and found.severity != "note"]


def _stage_of(graph: Graph, places: Iterable[Location | None]) -> int | None:
    """A line of an imported module is known to be a stage's only by a call from its script."""
    return next((graph.scripts[it.file] for it in places if it and it.file in graph.scripts), None)


def _stage_of_score(graph: Graph, score: Score) -> int | None:
    entries = filter(None, [score, score["called_from"], score["reported_at"]])
    return _stage_of(graph, (place("", entry) for entry in entries))


def _stage_of_cause(graph: Graph, finding: Finding) -> int | None:
    return _stage_of(graph, (it for it in finding.locations if it.role in ("cause", "caller")))


def _path(graph: Graph, finding: Finding, scores: Sequence[Score]) -> Path | None:
    scored = next((it for it in finding.locations if it.role == "score"), None)
    if scored is None:
        return None
    there = (it for it in scores if place("score", it) == scored)
    score = max(there, key=lambda it: it["verdict"] == "leaked", default=None)
    start = _stage_of_cause(graph, finding)
    end = _stage_of_score(graph, score) if score else _stage_of(graph, [scored])
    edges: set[Edge] = set()
    if start is None or end is None:
        unplaced = finding.locations[0] if start is None else scored
        words = f"Not drawn, since it is not known which stage ran {unplaced.file}."
    elif start == end:
        words = "Both are in one stage."
    else:
        # A choice among scores comes after the score that it spoils.
        edges = graph.between(start, end) or graph.between(end, start)
        inner = sorted({node for edge in edges for node in edge} - {start, end})
        names = [_files(graph.nodes[node].names, _MOST_FILES) for node in inner]
        through = ", ".join(_few(names, _MOST_IN_WORDS, "step"))
        words = f"By way of {through}." if edges else "No traced file joins their stages."
    nodes = {node for edge in (*edges, (start, end)) for node in edge if node is not None}
    return Path(
        finding.rule, finding.locations[0], scored, frozenset(edges), frozenset(nodes), words
    )


def _marks(graph: Graph, report: Report, scores: Sequence[Score]) -> dict[int | None, list[Text]]:
    """The causes and the scores in each stage, the gravest first."""
    marks: dict[int | None, list[Text]] = {}

    def mark(stage: int | None, at: Location, what: str, detail: str) -> None:
        is_own = graph.scripts.get(at.file) == stage and at.cell is None
        where = f"line {at.line}" if is_own else str(at)
        style = "fail" if what == "cause" else CELL_STYLES.get(what, "quiet")
        marks.setdefault(stage, []).append((style, f"{what} at {where}: {detail}"))

    for found in _leaks(report):
        mark(_stage_of_cause(graph, found), found.locations[0], "cause", found.rule)
    for score in sorted(scores, key=lambda it: (it["verdict"] != "leaked", it["verdict"])):
        stage = _stage_of_score(graph, score)
        mark(stage, place("score", score), score["verdict"], title_of(score))
    return marks


def _fitted(text: str, most: int) -> str:
    """Cut in the middle, since both ends of a path tell it from others."""
    from rich.cells import cell_len

    text = cut = printable(text)
    kept = most
    while cell_len(cut) > most:
        kept -= 1
        cut = f"{text[: kept // 3]}…{text[kept // 3 - kept :]}"
    return cut


def _lines(node: Node, marks: Sequence[Text]) -> list[Text]:
    if not node.runs:
        return [("", _fitted(name, _MOST_CELLS)) for name in _few(node.names, _MOST_FILES, "file")]
    lines = [("name", _fitted(node.names[0], _MOST_CELLS))]
    if node.runs > 1 or node.earlier:
        lines.append(("quiet", _runs(node)))
    styles = {words: style for style, words in marks}
    shown = _few(styles, _MOST_MARKS, "line")
    return lines + [(styles.get(it, "quiet"), _fitted(it, 3 * _MOST_CELLS // 2)) for it in shown]


def _size(node: Node, lines: Sequence[Text]) -> tuple[int, int]:
    from rich.cells import cell_len

    width = round(_CELL * max(cell_len(words) for _, words in lines)) + 2 * _PADDING
    return width, _LINE * len(lines) + (14 if node.runs else 6)


def _style(node: Node, *, is_marked: bool) -> str:
    kind = "file" if not node.runs else "stage earlier" if node.earlier == node.runs else "stage"
    return kind + " fail" * is_marked


def scripts_in_order(stages: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each after those whose files it reads."""
    graph = graph_of(stages)
    nodes = (graph.nodes[node] for node in in_order(len(graph.nodes), graph.edges))
    return [node.names[0] for node in nodes if node.runs]


def picture(report: Report, figures: Mapping[str, Any]) -> Picture | None:
    graph, scores = graph_of(figures.get("stages", ())), figures.get("scores", ())
    if len(graph.nodes) < 2:
        return None
    paths = [path for found in _leaks(report) if (path := _path(graph, found, scores))]
    marked_edges = {edge for path in paths for edge in path.edges}
    marked = {node for path in paths for node in path.nodes}
    marks = _marks(graph, report, scores)

    wanted = sorted(range(len(graph.nodes)), key=lambda it: (it not in marked, it not in marks))
    at = {node: box for box, node in enumerate(sorted(wanted[:_MOST_BOXES]))}
    edges = {(at[a], at[b]): (a, b) in marked_edges for a, b in graph.edges if a in at and b in at}
    lines = {node: _lines(graph.nodes[node], marks.get(node, ())) for node in at}
    sizes = [_size(graph.nodes[node], lines[node]) for node in at]
    layout = lay_out(sizes, list(edges))
    boxes = [
        Box(
            *layout.corners[box],
            *sizes[box],
            _style(graph.nodes[node], is_marked=node in marked),
            _files(graph.nodes[node].names),
            lines[node],
        )
        for node, box in at.items()
    ]
    # The marked ones come last, to lie on top where arrows share a stretch.
    arrows = [
        Arrow(*layout.arrows[edge], edges[edge]) for edge in sorted(edges, key=edges.__getitem__)
    ]
    scripts = [node for node in graph.nodes if node.runs]
    return Picture(
        layout.width,
        layout.height,
        boxes,
        arrows,
        paths,
        [(it.names[0], _runs(it), _files(it.reads), _files(it.writes)) for it in scripts],
        any(node.earlier == node.runs for node in scripts),
        len(graph.nodes) - len(at),
    )

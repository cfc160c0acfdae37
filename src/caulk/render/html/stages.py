"""A pipeline as a graph: its scripts, the files between them, and the ways that leaks can take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from caulk.render.html.layout import Edge


@dataclass
class Node:
    """All the runs of one script, or all the files that have the same writers and readers."""

    names: list[str]
    runs: int = 0
    earlier: int = 0
    """How many of the runs belong to an earlier command."""
    first: int = 0
    last: int = 0
    """The positions of its first and last run among all the runs."""
    reads: dict[str, None] = field(default_factory=dict)
    writes: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    scripts: Mapping[str, int]
    """The position of each script among the nodes."""

    def between(self, start: int, end: int) -> set[Edge]:
        """The edges of all the ways from one node to another."""
        # A script that began after both may have rewritten a file too late to matter. It counts
        # only where there is no other way, as when it is a child process of one of them.
        latest = max(self.nodes[start].last, self.nodes[end].last)
        timely = [edge for edge in self.edges if all(self.nodes[it].first <= latest for it in edge)]
        return _between(start, end, timely) or _between(start, end, self.edges)


def _between(start: int, end: int, edges: Sequence[Edge]) -> set[Edge]:
    forward = _reached(start, end, edges)
    backward = _reached(end, start, [(b, a) for a, b in edges])
    return {(a, b) for a, b in edges if a in forward and b in backward}


def _reached(start: int, stop: int, edges: Sequence[Edge]) -> set[int]:
    found: set[int] = set()
    new = {start}
    while new := new - found - {stop}:
        found |= new
        new = {b for a, b in edges if a in new}
    return found


def _folded(stages: Iterable[Mapping[str, Any]]) -> list[Node]:
    scripts: dict[str, Node] = {}
    for position, stage in enumerate(stages):
        node = scripts.setdefault(stage["script"], Node([stage["script"]], first=position))
        node.last = position
        node.runs += 1
        node.earlier += stage["earlier"]
        node.reads |= dict.fromkeys(stage["reads"])
        node.writes |= dict.fromkeys(stage["writes"])
    return list(scripts.values())


def graph_of(stages: Iterable[Mapping[str, Any]]) -> Graph:
    """`stages` are those of a report's figures. Files follow the first script that names them."""
    scripts = _folded(stages)
    users: dict[str, tuple[list[str], list[str]]] = {}
    for script in scripts:
        for side, files in enumerate((script.writes, script.reads)):
            for file in files:
                users.setdefault(file, ([], []))[side].append(script.names[0])
    groups: dict[tuple[tuple[str, ...], tuple[str, ...]], Node] = {}
    for file, (writers, readers) in users.items():
        groups.setdefault((tuple(writers), tuple(readers)), Node([])).names.append(file)

    nodes: list[Node] = []
    at, positions = {}, {}
    for script in scripts:
        at[script.names[0]] = len(nodes)
        nodes.append(script)
        for key, group in groups.items():
            if (key[0] or key[1])[0] == script.names[0]:
                positions[key] = len(nodes)
                nodes.append(group)
    edges = [(at[writer], here) for (writers, _), here in positions.items() for writer in writers]
    edges += [(here, at[reader]) for (_, readers), here in positions.items() for reader in readers]
    return Graph(nodes, edges, at)

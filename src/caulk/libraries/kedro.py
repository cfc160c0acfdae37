"""Kedro, which calls each node itself and keeps what passes between them in its catalog."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from caulk.flow import containers, copies, dispatch, files, given, output, reach, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, is_users_class, kind_of, shape_of, state_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.shared import tables, tasks, texts
from caulk.libraries.shared.handlers import loaded
from caulk.lineage.sites import NOWHERE, Site
from caulk.lineage.values import PLAIN, Lineage, Snapshot, learning
from caulk.record.store import digest

_CATALOGS = ("DataCatalog", "KedroDataCatalog")
_IN_MEMORY = ("kedro.MemoryDataset", "kedro.SharedMemoryDataset", "kedro.CachedDataset")


class _State:
    def __init__(self) -> None:
        self.sites: dict[object, Site] = {}
        """The `Node(...)` line of each function, and of each data set that it reads or writes."""
        self.in_transit: dict[str, tuple[int, Lineage | None]] = {}
        """Each data set's value on its way from a node or to one. It may be a small integer."""
        self._saved: dict[str, Snapshot] = {}

    def _shelf(self, name: str) -> str:
        return f"kedro/{os.getppid()}-{digest(name.encode())}"

    def keep(self, name: str, snapshot: Snapshot) -> None:
        self._saved[name] = snapshot
        if RUN.exchange and RUN.only_tasks:
            RUN.exchange.post(f"{self._shelf(name)}/latest", snapshot)

    def kept(self, name: str) -> Snapshot | None:
        """What was last saved in a data set, perhaps by another worker of a parallel runner."""
        posts = RUN.exchange.posted(self._shelf(name)) if RUN.exchange and RUN.only_tasks else ()
        return next((snapshot for _, snapshot in posts), self._saved.get(name))

    def site_of(self, name: str) -> Site:
        """A namespace puts its own name ahead of that of a data set."""
        found = self.sites.get(name) or self.sites.get(name.rpartition(".")[2])
        return found or next(iter(self.sites.values()), NOWHERE)

    def lineage_of(self, name: str, value: Any) -> Lineage | None:
        identity, lineage = self.in_transit.get(name, (0, None))
        return lineage if identity == id(value) and not is_data(value) else lookup(value)


_state = _State()


def _run(original: Callable[..., Any], node: Any, inputs: Any = None) -> Any:
    function, returned = node.func, []
    if inspect.isgeneratorfunction(function) or not is_a(inputs or {}, dict):
        return original(node, inputs)
    held = {name: _state.lineage_of(name, value) for name, value in (inputs or {}).items()}
    site = _state.sites.get(id(function)) or _state.site_of("")
    outer = Op(site, None, [*(inputs or {}).values()], [*held.values()], {}, "")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        returned.append(dispatch.on_behalf(outer, function, args, kwargs))
        return returned[0][0]

    stand_in = copy.copy(node)
    stand_in._func = call
    outputs = original(stand_in, inputs)
    with RUN.looking(site):
        result, lineage = returned[0]
        lineages = {id(result): lineage or lookup(result)}
        if is_a(result, (tuple, list, dict)) and not any(v is result for v in outputs.values()):
            lineages = {
                id(v): each for v, each in containers.items_of(result, lineages[id(result)])
            }
        for name, value in outputs.items():
            _state.in_transit[name] = id(value), lineages.get(id(value)) or lookup(value)
    return outputs


@contextlib.contextmanager
def _pending(name: str, verb: str) -> Iterator[Op]:
    """An operation that collects the files which are opened meanwhile."""
    op = Op(_state.site_of(name), None, (), (), {}, verb)
    op.pending = lambda: op
    RUN.stack().append(op)
    try:
        yield op
    finally:
        op.pending = lambda: None
        RUN.stack()


def _dataset(catalog: Any, name: str) -> Any:
    return catalog._get_dataset(name) if hasattr(catalog, "_get_dataset") else catalog.get(name)


def _files_of(dataset: Any, op: Op, *, writes: bool) -> list[str]:
    """A versioned or partitioned data set has its files in a folder."""
    state = state_of(state_of(dataset).get("_dataset", dataset))
    place = files.key_of(state.get("_filepath") or state.get("_path")) or ""
    if state.get("_protocol", "file") != "file" or not place:
        return []
    if os.path.isfile(place):
        return [place]
    opened = [path for path, how in (op.files or {}).items() if how == writes]
    return [path for path in opened if path.startswith(place + os.sep)]


def _save(original: Callable[..., Any], catalog: Any, name: str, data: Any) -> Any:
    with _pending(name, "save") as op:
        result = original(catalog, name, data)
    with RUN.looking(op.site):
        dataset, lineage = _dataset(catalog, name), _state.lineage_of(name, data)
        op.args, op.inputs = [data], [lineage]
        paths = _files_of(dataset, op, writes=True)
        snapshot = copies.capture(data, op.rows(data) if _has_rows(data) else lineage)
        _state.keep(name, snapshot)
        if not is_instance(dataset, *_IN_MEMORY) or paths:
            output.show([(data, lineage)], op.site)
        if is_users_class(type(dataset)) and op.entered:
            return result
        if len(paths) == 1 and not getattr(files.note_of(paths[0]), "value", None):
            copies.save(op, paths[0], data)
            if type(data) in (dict, list):
                # The user's own code may read it as JSON or YAML.
                files.wrote(paths[0], texts={texts.key_of(data): (snapshot, op.control)})
        else:
            # In parts, or added to what was there.
            for path in paths:
                files.wrote(path, value=None)
            given.write(op, paths, [e for _, e in reach.tracked(op.arguments(), op.site, 2)])
    return result


def _has_rows(value: Any) -> bool:
    return is_data(value) and bool(shape_of(value))


def _load(original: Callable[..., Any], catalog: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    with _pending(name, "load") as op:
        op.result = value = original(catalog, name, *args, **kwargs)
    with RUN.looking(op.site):
        lineage = lookup(value)
        if not (op.returns and op.returns[-1][0] is value):
            lineage = _loaded(op, _dataset(catalog, name), _state.kept(name)) or lookup(value)
        if lineage is not None and not is_empty(lineage):
            put(value, lineage)
        _state.in_transit[name] = id(value), lineage
    return value


def _loaded(op: Op, dataset: Any, kept: Snapshot | None) -> Lineage | None:
    value, paths = op.result, _files_of(dataset, op, writes=False)
    if kept and is_instance(dataset, *_IN_MEMORY):
        return copies.restore(kept, value)
    if paths:
        op.args, op.inputs = paths[:1], [None]
        op.kwargs, op.files = state_of(dataset).get("_load_args") or {}, dict.fromkeys(paths, False)
        lineage, kind = loaded(op), kind_of(value)
        if lineage is None or lineage.names is None or not kind or kind.names(value) is None:
            return lineage and lineage.but(index=None)
        return tables.read_back(lineage, kind.names(value))
    if kept and _is_influenced(kept):
        lost = sources.unknown_step(op.site, f"what Kedro kept in a {type(dataset).__name__}")
        has_rows = _has_rows(value)
        return (
            sources.with_new_rows(value, PLAIN.plus(lost), op.site) if has_rows else learning(lost)
        )
    return op.rows(value) if _has_rows(value) else None


def _is_influenced(kept: Snapshot) -> bool:
    is_own = kept.weights or (kept.lineage and kept.lineage.learned)
    return bool(is_own) or any(map(_is_influenced, kept.children.values()))


def _wrap(owner: type, name: str, traced: Callable[..., Any]) -> None:
    original = vars(owner)[name]

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        if RUN.only_tasks and not RUN.active:
            with tasks.working():
                return method(*args, **kwargs) if RUN.active else original(*args, **kwargs)
        if not RUN.active or RUN.thread.busy:
            return original(*args, **kwargs)
        bound = inspect.signature(original).bind(*args, **kwargs)
        return traced(original, *bound.args, **bound.kwargs)

    setattr(owner, name, method)
    RUN.undo.append(functools.partial(setattr, owner, name, original))


@handler("kedro.Node", "kedro.node")
def _declared(op: Op) -> None:
    node = op.result
    if not _state.sites:
        RUN.undo.append(functools.partial(_State.__init__, _state))
        _wrap(sys.modules["kedro.pipeline.node"].Node, "run", _run)
        catalogs = vars(__import__("kedro.io").io)
        for catalog in filter(None, map(catalogs.get, _CATALOGS)):
            _wrap(catalog, "save", _save)
            _wrap(catalog, "load", _load)
    _state.sites |= dict.fromkeys([id(node.func), *node.outputs], op.site)
    for name in node.inputs:
        _state.sites.setdefault(name, op.site)

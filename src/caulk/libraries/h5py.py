"""h5py: a data set in a file is a source, and is indexed as an array is."""

from __future__ import annotations

from typing import Any

from caulk.flow import copies, files, given, sources
from caulk.flow.kinds import is_data, register_kind
from caulk.flow.operation import Op, handler
from caulk.flow.table import lookup
from caulk.libraries.shared.arrays import ArrayKind
from caulk.libraries.shared.handlers import Helper
from caulk.lineage.values import Ancestry, Lineage


class _Dataset(ArrayKind):
    def shape(self, value: Any) -> tuple[int, ...]:
        return tuple(value.shape or ()) if value else ()

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        """Its file may be closed by now."""
        return lineage

    def content(self, value: Any) -> Any:
        return value[()]

    def take(self, value: Any, positions: Any) -> Any:
        return value[sorted(positions)]

    def setitem(self, op: Op) -> None:
        _write(op, op.args[0], op.args[2])


class _Group(Helper):
    def getitem(self, op: Op) -> Lineage | None:
        found = op.result
        if not is_data(found) or not found.shape:
            return None
        file = found.file.filename
        if learned := copies.behind(op, file):
            return sources.with_new_rows(found, Ancestry(learned), op.site)
        key = files.stamp(files.key_of(file)), found.name
        sources.load([found], files.name_of(file), op.site, key, describe=False)
        return lookup(found)

    def setitem(self, op: Op) -> None:
        _write(op, op.args[0], op.args[2])


def _write(op: Op, target: Any, value: Any) -> None:
    if (path := files.key_of(target.file.filename)) and (lineage := op.data(value)):
        given.write(op, [path], [lineage])


register_kind(_Dataset(), "h5py.Dataset")
register_kind(_Group(), "h5py.Group")


@handler("h5py.Group.get")
def _get(op: Op) -> Lineage | None:
    return _Group().getitem(op)


@handler("h5py.Group.create_dataset", "h5py.Group.require_dataset")
def _created(op: Op) -> None:
    _write(op, op.receiver, op.argument("data"))


@handler("h5py.File")
def _opened(op: Op) -> None:
    """HDF5 opens its files without a word to Python."""
    if op.result.mode != "r" and (path := files.key_of(op.result.filename)):
        files.wrote(path, anew=op.argument("mode") == "w")

"""Plain data as bytes: a line of JSON, then the binary parts that it points to.

The JSON is a list of items, each of which refers to earlier ones by position, so whatever occurs
many times is written once. Reading runs no code but that of the classes which the reader allows.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from caulk.core.errors import InputError
from caulk.record import schema
from caulk.record.rows import RowSet

Described = tuple[str, Mapping[str, Any]]
"""The name of a class, and the arguments to make it again."""
Makers = Mapping[str, Callable[..., Any]]

_COLLECTIONS: dict[str, Any] = {each.__name__: each for each in (tuple, list, set, frozenset)}


def described(value: Any) -> Described:
    if isinstance(value, RowSet):
        bits = value.bits.to_bytes((value.bits.bit_length() + 7) // 8, "little")
        return "RowSet", {"start": value.start, "bits": zlib.compress(bits, 1)}
    if isinstance(value, enum.Enum):
        return type(value).__name__, {"value": value.value}
    is_tuple = isinstance(value, tuple)
    names = value._fields if is_tuple else [each.name for each in dataclasses.fields(value)]
    return type(value).__name__, {name: getattr(value, name) for name in names}


def _row_set(start: int, bits: bytes) -> RowSet:
    return RowSet(start, int.from_bytes(zlib.decompress(bits), "little"))


MAKERS: Makers = {name: cls for name, cls in vars(schema).items() if isinstance(cls, type)} | {
    "RowSet": _row_set
}


class _Writer:
    def __init__(self, describe: Callable[[Any], Described]) -> None:
        self._describe = describe
        self.items: list[Any] = []
        self.binary: dict[bytes, int] = {}
        self._size = 0
        # Each value is kept beside its position, or its id could pass to another.
        self._seen: dict[int, tuple[list[int], Any]] = {}

    def add(self, value: Any) -> Any:
        if isinstance(value, str | int | float | None):
            return value
        if id(value) not in self._seen:
            self.items.append(self._item(value))
            self._seen[id(value)] = [len(self.items) - 1], value
        return self._seen[id(value)][0]

    def _item(self, value: Any) -> list[Any]:
        name = type(value).__name__
        if name in _COLLECTIONS:
            return [name, *map(self.add, value)]
        if name == "dict":
            return [name, *(self.add(each) for pair in value.items() for each in pair)]
        if name == "bytes":
            if value not in self.binary:
                self.binary[value], self._size = self._size, self._size + len(value)
            return [name, self.binary[value], len(value)]
        name, fields = self._describe(value)
        return [name, {key: self.add(each) for key, each in fields.items()}]


def dumps(value: Any, describe: Callable[[Any], Described] = described) -> bytes:
    writer = _Writer(describe)
    writer.add([value])
    head = json.dumps({"version": schema.VERSION, "items": writer.items}, separators=(",", ":"))
    return b"".join([head.encode(), b"\n", *writer.binary])


def loads(data: bytes, makers: Makers = MAKERS) -> Any:
    head, _, binary = data.partition(b"\n")
    stored = json.loads(head)
    if stored["version"] > schema.VERSION:
        raise InputError("a later version of caulk wrote this record", hint="upgrade caulk")
    items: list[Any] = []

    def found(value: Any) -> Any:
        return items[value[0]] if type(value) is list else value

    for name, *parts in stored["items"]:
        if name in _COLLECTIONS:
            items.append(_COLLECTIONS[name](map(found, parts)))
        elif name == "dict":
            items.append(dict(zip(map(found, parts[::2]), map(found, parts[1::2]), strict=True)))
        elif name == "bytes":
            items.append(binary[parts[0] : parts[0] + parts[1]])
        else:
            items.append(makers[name](**{key: found(each) for key, each in parts[0].items()}))
    return items[-1][0]

"""A record as JSON. Whatever occurs many times, such as a set of rows, is written once."""

from __future__ import annotations

import dataclasses
import enum
import json
from typing import Any

from caulk.core.errors import InputError
from caulk.record import schema
from caulk.record.rows import RowSet


def dumps(record: schema.Record) -> str:
    """A list of items, each of which refers to earlier ones by position. The record is last."""
    items: dict[str, int] = {}
    seen: dict[int, list[int]] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, str | int | float | None):
            return value
        if id(value) not in seen:
            if isinstance(value, RowSet):
                parts = [value.start, hex(value.bits)]
            elif isinstance(value, enum.Enum):
                parts = [value.value]
            elif isinstance(value, tuple | frozenset):
                parts = list(map(plain, value))
            else:
                parts = [{f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}]
            text = json.dumps([type(value).__name__, *parts])
            seen[id(value)] = [items.setdefault(text, len(items))]
        return seen[id(value)]

    plain(record)
    return f'{{"version": {record.version}, "items": [{", ".join(items)}]}}'


def loads(text: str) -> schema.Record:
    stored = json.loads(text)
    if stored["version"] > schema.VERSION:
        raise InputError("a later version of caulk wrote this record", hint="upgrade caulk")
    items: list[Any] = []

    def found(value: Any) -> Any:
        return items[value[0]] if isinstance(value, list) else value

    for name, *parts in stored["items"]:
        if name == "RowSet":
            items.append(RowSet(parts[0], int(parts[1], 16)))
        elif name in ("tuple", "frozenset"):
            items.append((tuple if name == "tuple" else frozenset)(map(found, parts)))
        elif issubclass(made := _TYPES[name], enum.Enum):
            items.append(made(parts[0]))
        else:
            items.append(made(**{key: found(value) for key, value in parts[0].items()}))
    record: schema.Record = items[-1]
    return record


_TYPES = {name: cls for name, cls in vars(schema).items() if isinstance(cls, type)}

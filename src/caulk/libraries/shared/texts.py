"""JSON and YAML, in which one stage leaves its scores and its settings for another.

A value that is parsed again is known by its content, whichever way the text has come.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any

from caulk.flow import copies, files, given, output, unknown
from caulk.flow.kinds import is_data, is_number, kind_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import is_empty
from caulk.lineage.values import Lineage
from caulk.record.store import digest


def _plain(value: Any) -> Any:
    """As the usual encoders for numpy's types would have it."""
    kind = kind_of(value)
    content = kind.content(value) if kind and is_data(value) else value
    return content.tolist() if is_number(value) or type(content).__name__ == "ndarray" else None


def key_of(value: Any) -> str:
    with contextlib.suppress(TypeError, ValueError):
        plain = json.loads(json.dumps(value, default=_plain, skipkeys=True))
        return digest(json.dumps(plain, sort_keys=True).encode())
    return ""


@handler("json.dump", "json.dumps", "yaml.dump", "yaml.safe_dump")
def _written(op: Op) -> Lineage | None:
    held, value = op.arguments(), op.argument(0)
    snapshot = copies.capture(value, op.lineage(value))
    texts = {}
    if snapshot.children or not is_empty(snapshot.lineage):
        texts = {key_of(value): (snapshot, op.control)}
        RUN.texts |= texts
    if type(op.result) is str:
        if texts:
            RUN.saved["text", hash(op.result.strip())] = texts
        if op.name == "dumps":
            return output.formatted(held, op.site)
    output.show([*held, *(op.returns or ())], op.site)
    given.write_text(op, held, texts)
    return output.formatted(held, op.site) if type(op.result) is str else None


@handler("json.load", "json.loads", "yaml.load", "yaml.safe_load", "yaml.full_load")
def _parsed(op: Op) -> Lineage | None:
    if type(op.argument(0)).__module__ == "_io":
        files.note_of(files.key_of(op.argument(0)))
    if RUN.texts and (key := key_of(op.result)) and (known := RUN.texts.get(key)):
        op.read = None
        return copies.restore(known[0], op.result, known[1])
    return unknown.call(op)


unknown.FALLBACKS.add(_parsed)

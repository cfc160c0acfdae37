"""What a release's manual shows must stay: names, parameters, flags and fingerprints.

Each release has a file in tests/stored/surface. Whatever its manual does not show is left out of
that file, and is free to change. An attribute of a result is listed under the result's class.
"""

import datetime
import decimal
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

from caulk.cli import COMMANDS, cli
from caulk.data.fingerprints import as_text, row_fingerprints

RELEASES = sorted((Path(__file__).parent.parent / "stored" / "surface").glob("*.json"))
# Defaults that changed on purpose. CHANGELOG.md gives the upgrade step of each.
# CHANGELOG.md gives the upgrade step for each of these.
DROPPED = {"run --keep-parallel"}
NEW_DEFAULTS = {
    "KEYWORD_ONLY contained=False": "KEYWORD_ONLY contained=True",
    "KEYWORD_ONLY discount_template=False": "KEYWORD_ONLY discount_template=True",
    # None stands for the value that was measured for the kind of data.
    "KEYWORD_ONLY semantic_threshold=0.92": "KEYWORD_ONLY semantic_threshold=None",
}
ROWS = {
    "floats": np.array([[0.1, -0.0, np.nan, np.inf]]),
    "float32": np.array([[0.1, 7]], np.float32),
    "integers": np.array([[-1, 2**60 + 1]]),
    "text and bytes": [["é", "", b"x", None, True]],
    "instants": np.array([["2024-01-02T03:04:05.000000006", "NaT"]], "M8[ns]"),
    "durations": np.array([[90]], "m8[s]"),
    "objects": [[datetime.date(2024, 1, 2), decimal.Decimal("0.1"), {"a": 1}, 2**70]],
    "ragged": [[1], [1, 2], []],
    "images": np.arange(12, dtype=np.uint8).reshape(1, 3, 4),
}


def parameters(function):
    """Each as `KIND name`, with `=default` where it has one; `None` for what is not called."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    listed = []
    for it in inspect.signature(function).parameters.values():
        is_plain = isinstance(it.default, str | int | float | None) or it.default == ()
        default = "" if it.default is it.empty else f"={it.default!r}" if is_plain else "=..."
        listed.append(f"{it.kind.name} {it.name}{default}")
    return listed


def named(path):
    """What `path` names. A field that only instances have is `None`."""
    parent, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(parent)
    fields = [inspect.get_annotations(base) for base in getattr(owner, "__mro__", ())]
    return None if any(name in each for each in fields) else getattr(owner, name)


def flags():
    for name in COMMANDS:
        for option in cli.get_command(None, name).params:
            for flag in filter(lambda it: it.startswith("-"), option.opts + option.secondary_opts):
                yield f"{name} {flag}"
                yield from (f"{name} {flag} {it}" for it in getattr(option.type, "choices", ()))


def takes_the_same_calls(old, new):
    if old is None or new is None:
        return old is None
    positional = [it for it in old if it.startswith("POSITIONAL")]
    added = set(new) - set(old)
    return (
        new[: len(positional)] == positional
        and set(old) <= set(new)
        and all("=" in it or it.startswith("VAR_") for it in added)
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_everything_that_a_release_documents_is_still_there(release):
    then = json.loads(release.read_text(encoding="utf-8"))
    now = {name: parameters(named(name)) for name in then["names"]}
    changed = {
        name: (old, now[name])
        for name, old in then["names"].items()
        if not takes_the_same_calls(old and [NEW_DEFAULTS.get(it, it) for it in old], now[name])
    }
    assert changed == {}
    assert set(then["flags"]) - set(flags()) == DROPPED
    assert then["fingerprints"] == {
        name: as_text(row_fingerprints(ROWS[name])) for name in then["fingerprints"]
    }


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: 0, True),
        (lambda a, c=2, b=1, *, d=3: 0, False),
        (lambda a, b=2, *, d=3: 0, False),
        (lambda a, *, b=1, d=3: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, d=3, e: 0, False),
        (None, False),
    ],
)
def test_only_a_new_optional_parameter_is_no_break(new, is_compatible):
    old = parameters(lambda a, b=1, *, d=3: 0)
    assert takes_the_same_calls(old, parameters(new)) == is_compatible

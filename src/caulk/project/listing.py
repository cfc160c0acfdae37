"""The `checks` that `[tool.caulk]` lists."""

from __future__ import annotations

import math
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.config import COMMANDS, Config
from caulk.core.errors import InputError, did_you_mean

_KEYS = ("command", "name", "timeout")
_EXAMPLE = 'checks = ["run train.py", "exec make", "overlap train.csv test.csv"]'


@dataclass(frozen=True)
class Listed:
    words: tuple[str, ...]
    name: str | None = None
    timeout: float | None = None


def listed_checks(config: Config) -> list[Listed]:
    entries = config.table.get("checks", [])
    if not isinstance(entries, list):
        raise config.error(f"checks must be a list, not {entries!r}", f"write {_EXAMPLE}")
    if not entries:
        raise InputError(
            "there are no checks to run",
            hint=f"list them under [tool.caulk] in pyproject.toml: {_EXAMPLE}",
        )
    listed = []
    for number, entry in enumerate(entries, 1):
        try:
            listed.append(_listed(entry if isinstance(entry, dict) else {"command": entry}))
        except InputError as error:
            raise config.error(f"check {number}: {error.message}", error.hint) from error
    return listed


def line_that_traces(words: Sequence[str]) -> str | None:
    """What was meant by `words`, if they begin with a script or a program, not with a check."""
    if words[0].endswith((".py", ".ipynb")):
        return shlex.join(["run", *words])
    if words[0].endswith(".sh") and not ("/" in words[0] and shutil.which(words[0])):
        return shlex.join(["exec", "sh", *words])
    return shlex.join(["exec", *words]) if shutil.which(words[0]) else None


def _listed(entry: dict[str, Any]) -> Listed:
    for key in entry:
        if key not in _KEYS:
            raise InputError(f"unknown key {key!r}", did_you_mean(key, _KEYS))
    name, timeout = entry.get("name"), entry.get("timeout")
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"name must be text, not {name!r}")
    if timeout is not None and not (type(timeout) in (int, float) and 0 < timeout < math.inf):
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    return Listed(_words(entry.get("command", "")), name, timeout)


def _words(command: object) -> tuple[str, ...]:
    if isinstance(command, str):
        lexer = shlex.shlex(command.replace("\\\n", " "), posix=True)
        # A backslash is part of a Windows path, and `#` may be part of a column's name.
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
        try:
            command = list(lexer)
        except ValueError as error:
            raise InputError(f"a quote is not closed in {command!r}") from error
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise InputError(f"a command is a line of text or a list of words, not {command!r}")
    words = command[1:] if command[:1] == ["caulk"] else command
    if not words:
        raise InputError("the command is empty", hint="give one such as: run train.py")
    if words[0] not in COMMANDS:
        line = line_that_traces(words)
        hint = f"write: {line}" if line else did_you_mean(words[0], COMMANDS)
        raise InputError(f"{words[0]!r} is not a check", hint)
    return tuple(words)

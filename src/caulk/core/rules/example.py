"""Each rule's wrong and right example, from the files in `examples/`.

A TOML file there has shared `[settings.NAME]` (`setup`, `score` and `check`) and a
`[rules.RULE]` for each rule, which names its setting, may replace any part of it, and adds
`wrong`, `right` and a `remark`. `scores.json` holds what the code printed;
`python tools/rule_pages.py` writes it.
"""

from __future__ import annotations

import functools
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).with_name("examples")
SIDES = ("wrong", "right")


@dataclass(frozen=True, kw_only=True)
class Example:
    command: str
    """The check that the example uses."""
    setup: str
    wrong: str
    right: str
    remark: str
    score: str = ""
    """Follows either side, and prints its score."""
    check: str = ""
    """Follows that, and leaves a `report`. An example for `caulk run` has none."""
    quoted: str = ""
    """How the printed line with the wrong side's score starts, if it is not the last."""
    needs: str = ""
    """Something that `check` must download."""

    def code(self, side: str, *, checked: bool = True) -> str:
        """What follows `setup` on one side."""
        parts = getattr(self, side), self.score, self.check if checked else ""
        return "\n".join(part.strip() for part in parts if part)


@functools.cache
def all_examples() -> dict[str, Example]:
    examples = {}
    for path in sorted(FOLDER.glob("*.toml")):
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        for name, own in table["rules"].items():
            setting = table["settings"][own.pop("setting")] if "setting" in own else {}
            examples[name] = Example(**{"command": table["command"], **setting, **own})
    return examples


def stored_scores() -> dict[str, dict[str, str]]:
    """For each rule and side, the line that its code printed."""
    return dict(json.loads((FOLDER / "scores.json").read_bytes()))

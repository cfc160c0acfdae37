"""What makes a finding the same one after the code around it has changed.

Baselines store the result, so a change here needs a new baseline version.
"""

from __future__ import annotations

import re
from typing import Any

from caulk.core.report import Finding
from caulk.core.strict_json import to_json

# The evidence that tells apart the findings of one rule in one place.
_SUBJECT = ("feature", "source", "sides", "level", "train", "test", "split", "column")
_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#.*|\s+""")


def plain_code(code: str) -> str:
    """A line without what a formatter would change: spacing, kind of quotes and comment."""
    return _TOKEN.sub(lambda match: f'"{match[1][1:-1]}"' if match[1] else "", code).rstrip(",")


def identity(finding: Finding) -> dict[str, Any]:
    """The rule, the file, the text of the line to change and the subject, but no line number."""
    place = finding.locations[0] if finding.locations else None
    keys = [key for key in _SUBJECT if key != "column" or not finding.evidence.get("traced")]
    return {
        "rule": finding.rule,
        "file": place.file if place else None,
        "code": plain_code(place.code) if place and place.code else None,
        "subject": {k: to_json(finding.evidence[k]) for k in keys if k in finding.evidence},
    }

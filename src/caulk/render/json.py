"""The report as JSON."""

import json

from caulk.core.report import Report


def render(report: Report) -> str:
    # Escaped to ASCII, so that it reads the same through any pipe or console encoding.
    return json.dumps(report.to_dict(), indent=2, allow_nan=False) + "\n"

"""The report as HTML: one file with no script, which fetches nothing.

The modules here turn a check's figures into plain data, and the templates lay that out.
"""

from __future__ import annotations

import functools
from typing import Any

from caulk import __version__
from caulk.core.errors import require
from caulk.core.plaintext import code_at, diff_style, notes_of, plural, printable
from caulk.core.report import Report
from caulk.core.rules import all_rules
from caulk.render.html.page import CELL_TONES, view


def _shown(value: Any) -> Any:
    """Every value on its way into the page, before it is escaped."""
    return value if hasattr(value, "__html__") else printable("" if value is None else str(value))


@functools.cache
def _environment() -> Any:
    jinja2 = require("jinja2", "an HTML report")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        plural=plural,
        rules=all_rules(),
        code_at=code_at,
        diff_style=diff_style,
        notes_of=notes_of,
        tones=CELL_TONES,
        version=__version__,
    )
    return environment


def render(report: Report) -> str:
    return str(_environment().get_template("page.html").render(page=view(report)))


def fragment(report: Report) -> str:
    """The same report as one element, whose style leaves the rest of a notebook alone."""
    return str(_environment().get_template("report.html").render(page=view(report)))

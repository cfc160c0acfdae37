"""Turn a report into text in each output format. A format is a module with `render(report)`."""

from __future__ import annotations

import importlib.util
import os

from caulk.core.errors import InputError, require
from caulk.core.report import Report

FORMATS = {".html": "html", ".json": "json", ".md": "markdown", ".sarif": "sarif"}


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that the extension of `path` picks, once it is known that it can be written."""
    name = os.fspath(path).lower()
    extension = ".sarif" if name.endswith(".sarif.json") else os.path.splitext(name)[1]
    if extension not in FORMATS:
        raise InputError(
            f"cannot tell the report format of {os.fspath(path)}",
            hint=f"end the name in {', '.join(FORMATS)}, or give - for JSON on standard output",
        )
    # Only looked for: an import here would come before the script's own, and could differ.
    if extension == ".html" and not importlib.util.find_spec("jinja2"):
        require("jinja2", "an HTML report")
    return FORMATS[extension]


def render(report: Report, format: str) -> str:
    text: str = importlib.import_module(f"{__name__}.{format}").render(report)
    return text

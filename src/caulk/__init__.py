"""caulk tells you whether a machine-learning score can be trusted.

PYTEST_DONT_REWRITE: or else pytest warns whenever caulk was imported before it started.
"""

from __future__ import annotations

import importlib

from caulk.core.errors import InputError, LeakError

# pytest and `caulk --help` import this package, so even `typing` is left out.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from caulk.core.report import Finding, Location, Report, Skipped, Waiver

__version__ = "0.1.0"
__all__ = ["Finding", "InputError", "LeakError", "Location", "Report", "Skipped", "Waiver"]

_CHECKS = ("holdout", "lookahead", "overlap", "splits")


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext caulk` calls."""
    importlib.import_module("caulk.integrations.ipython").load(shell)


def unload_ipython_extension(shell: object) -> None:
    """What `%unload_ext caulk` calls."""
    importlib.import_module("caulk.integrations.ipython").unload(shell)


def __getattr__(name: str) -> object:
    if name in _CHECKS:
        return importlib.import_module(f"caulk.{name}")
    if name in __all__:
        return getattr(importlib.import_module("caulk.core.report"), name)
    raise AttributeError(f"module 'caulk' has no attribute {name!r}")

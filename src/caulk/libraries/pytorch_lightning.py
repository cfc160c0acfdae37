"""Lightning, under its older name."""

from caulk.libraries import lightning

__all__ = ["lightning"]

"""Lightning, under its older name."""

from caulk.tracer.adapters import lightning

__all__ = ["lightning"]

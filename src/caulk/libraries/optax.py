"""Optax: its losses work on rows, and all the rest on whole trees of parameters."""

from __future__ import annotations

from caulk.flow.operation import before, handler
from caulk.libraries.jax import transforms

before("optax.*")(transforms.prepare)
handler("optax.*")(transforms.finish)

"""jax compiles the user's functions, and so gets their plain code."""

from caulk.tracer.adapters.numba import compile_plain
from caulk.tracer.flow.operation import before

before("jax.*")(compile_plain)

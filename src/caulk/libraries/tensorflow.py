"""tensorflow compiles the user's functions, and so gets their plain code."""

from caulk.flow.operation import before
from caulk.libraries.numba import compile_plain

before("tensorflow.*")(compile_plain)

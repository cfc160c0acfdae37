"""numba, and other compilers that read a function's bytecode: they get the plain code."""

from __future__ import annotations

from caulk.flow import twins
from caulk.flow.operation import Op, before


@before("numba.*")
def compile_plain(op: Op) -> None:
    for value in (*op.args, *op.kwargs.values()):
        twins.make_plain(value)

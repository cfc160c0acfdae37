"""Which matching kernel runs."""

from __future__ import annotations

import importlib
import os
from typing import Any

from caulk.core.errors import InputError


def load_kernel() -> Any:
    """The compiled kernel if it was built, or else `plain_kernel`. `CAULK_KERNEL` can insist."""
    wanted = os.environ.get("CAULK_KERNEL", "")
    if wanted not in ("", "c", "python"):
        raise InputError(f"CAULK_KERNEL is {wanted!r}", hint="set it to c or python, or unset it")
    if wanted != "python":
        try:
            return importlib.import_module("caulk.overlap._kernel")
        except ImportError as error:
            if wanted:
                raise InputError(
                    f"CAULK_KERNEL asks for the C kernel, which cannot be loaded: {error}",
                    hint="install a C compiler, then reinstall caulk",
                ) from error
    return importlib.import_module("caulk.overlap.plain_kernel")

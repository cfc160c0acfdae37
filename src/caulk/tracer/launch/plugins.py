"""Load the user's descriptions of libraries that caulk does not know."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from collections.abc import Iterable

from caulk.core.errors import InputError


def load_plugins(names: Iterable[str], folder: str) -> None:
    for name in names:
        sys.path.append(folder)
        try:
            if name.endswith(".py"):
                runpy.run_path(os.path.join(folder, name))
            else:
                importlib.import_module(name)
        except Exception as error:
            raise InputError(
                f"the plugin {name} did not load: {type(error).__name__}: {error}"
            ) from error
        finally:
            # The plugin may have added folders of its own.
            sys.path[:] = [each for each in sys.path if each is not folder]

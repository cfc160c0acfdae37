"""Python imports this as it starts, while a run has its folder on `PYTHONPATH`.

`caulk.pth` does the same where a command sets `PYTHONPATH` anew. This one also reaches a Python
that lacks caulk, so that the report can name it.
"""

import contextlib
import importlib
import os
import sys


def _join_the_run() -> None:
    try:
        importlib.import_module("caulk.tracer.launch.startup").install()
    except (ImportError, SyntaxError):
        with contextlib.suppress(KeyError, OSError):
            path = os.path.join(os.environ["CAULK_RUN"], "lacking", str(os.getpid()))
            with open(path, "wb") as file:
                file.write(os.fsencode(sys.executable))


if __name__ == "sitecustomize":
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    _ours = sys.modules.pop(__name__)
    try:
        # The one that this file hides.
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _ours)
        _join_the_run()

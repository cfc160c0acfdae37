"""Start a script or a module as `__main__`, as `python` does."""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import importlib.util
import itertools
import os
import re
import runpy
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.scripts import display_path, read_source
from caulk.flow.session import RUN
from caulk.tracer.instrument.compiler import compile_traced, quietly
from caulk.tracer.instrument.hooks import HOOKS
from caulk.tracer.instrument.rewriter import HOOK
from caulk.tracer.launch.ending import LaunchError
from caulk.tracer.launch.process import hide_our_depth


def syntax_error(name: str, error: SyntaxError | ValueError) -> InputError:
    if not isinstance(error, SyntaxError) or not error.lineno:
        return InputError(f"{name} is not Python source: {error}")
    return InputError(
        f"syntax error at {name}:{error.lineno}: {error.msg}", hint="the script was not run"
    )


def fresh_main(**attributes: Any) -> types.ModuleType:
    module = types.ModuleType("__main__")
    vars(module).update(
        {"__builtins__": builtins, "__annotations__": {}, HOOK: HOOKS, **attributes}
    )
    # Ours must stay alive, or its globals go while it still runs.
    sys.modules.setdefault("caulk.__launcher__", sys.modules["__main__"])
    sys.modules["__main__"] = module
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = module
    return module


def set_first_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[:1] = [folder]


def original_of(path: str) -> tuple[str, int] | None:
    """Snakemake runs a copy of a script. Gives the script, and how many lines were put ahead."""
    if os.path.basename(os.path.dirname(os.path.dirname(path))) != ".snakemake":
        return None
    copy = read_source(path) or ""
    named = re.search(r"__real_file__ = __file__; __file__ = (.+?['\"]);", copy)
    if named and (source := read_source(file := ast.literal_eval(named[1]))):
        return (file, copy.count("\n") - source.count("\n")) if copy.endswith(source) else None
    return None


def compile_script(path: str, shown: str) -> types.CodeType:
    source = importlib.util.decode_source(Path(path).read_bytes())
    if original := original_of(path):
        return compile_traced(source, path, display_path(original[0], RUN.folder), original[1])
    return compile_traced(source, path, shown)


def _nearest_script(path: str) -> str | None:
    folder, name = os.path.split(path)
    beside = os.listdir(folder) if os.path.isdir(folder) else ()
    scripts = [each for each in beside if each.endswith((".py", ".ipynb"))]
    return did_you_mean(name, scripts) if scripts else None


def prepare_script(script: str, arguments: Sequence[str]) -> Callable[[], None]:
    path = os.path.join(os.getcwd(), script)
    if os.path.isdir(path) and os.path.isfile(os.path.join(path, "__main__.py")):
        path = os.path.join(path, "__main__.py")
    try:
        code = compile_script(path, display_path(path, RUN.folder))
    except FileNotFoundError as error:
        raise InputError(f"{script} does not exist", _nearest_script(path)) from error
    except OSError as error:
        raise InputError(f"cannot read {script}: {error.strerror}") from error
    except (SyntaxError, ValueError) as error:
        raise syntax_error(script, error) from error
    except (RecursionError, MemoryError) as error:
        raise InputError(f"{script} is nested too deeply for Python to compile") from error
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    module = fresh_main(__file__=path, __cached__=None, __loader__=loader)
    sys.argv = [script, *arguments]
    sys.orig_argv = [sys.orig_argv[0], *sys.argv]
    set_first_path(os.path.dirname(os.path.realpath(path)))

    def run() -> None:
        hide_our_depth(through_exec=True)
        exec(code, vars(module))

    return run


def _is_below_a_plain_module(name: str) -> bool:
    """Python would run all of `train` to learn that there is no module `train.py`."""
    parents = itertools.accumulate(name.split(".")[:-1], "{}.{}".format)
    for parent in parents:
        spec = None if parent in sys.modules else importlib.util.find_spec(parent)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            # A module can make itself a package, as `six` does.
            is_package = spec.submodule_search_locations is not None
            if not is_package and b"__path__" not in spec.loader.get_data(spec.loader.path):
                return True
    return False


def prepare_module(name: str, arguments: Sequence[str]) -> Callable[[], None]:
    set_first_path(os.getcwd())
    sys.argv = ["-m", *arguments]
    sys.orig_argv = [sys.orig_argv[0], "-m", name, *arguments]
    fresh_main()

    def find(name: str) -> importlib.machinery.ModuleSpec:
        try:
            is_name = all(name.split(".")) and name != "__main__"
            could_exist = is_name and not _is_below_a_plain_module(name)
            spec = importlib.util.find_spec(name) if could_exist else None
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            spec = None
        if spec is None:
            hint = "run caulk from the project's folder"
            if name.endswith((".py", ".ipynb")):
                hint = "leave out -m to run a file"
            raise LaunchError(f"there is no module named {name!r}", hint)
        return spec if spec.submodule_search_locations is None else find(f"{name}.__main__")

    def run() -> None:
        # Finding a module imports its packages, which is already the user's code at work.
        spec = find(name)
        if isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            path = spec.loader.path
            try:
                with quietly():
                    compile(spec.loader.get_data(path), path, "exec", dont_inherit=True)
            except (SyntaxError, ValueError) as error:
                problem = syntax_error(display_path(path), error)
                raise LaunchError(problem.message, problem.hint) from error
        hide_our_depth(through_exec=False)
        # What `python -m` itself calls, so that tracebacks begin alike.
        runpy._run_module_as_main(name)  # type: ignore[attr-defined]

    return run

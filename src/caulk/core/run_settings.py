"""What each process of a run is told, and how it is reached."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

VARIABLE = "CAULK_RUN"
"""Names the folder that the processes of a run share. `caulk.pth` looks for it too."""
_FILE = "settings.json"
_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tracer", "launch", "site")


class Settings(NamedTuple):
    shared: str
    folder: str
    """Where the run began. Reports name files from there."""
    started: int
    """When it began, on the clock of the files."""
    group: Sequence[str] = ()
    time: str | None = None
    plugins: Sequence[str] = ()
    strict: bool = False
    store: bool = False
    debug: bool = False
    quick: bool = False
    fix: str = ""
    """Under `caulk fix`, the folder with this run's instructions."""

    @classmethod
    def of_new_run(cls, **options: Any) -> Settings:
        import tempfile

        settings = cls(tempfile.mkdtemp(prefix="caulk-"), os.getcwd(), time.time_ns(), **options)
        os.mkdir(os.path.join(settings.shared, "lacking"))
        with open(os.path.join(settings.shared, _FILE), "w") as file:
            json.dump(settings._asdict(), file)
        return settings

    @classmethod
    def of_parent(cls) -> Settings | None:
        """`None` once the run has ended, or where it is on another machine."""
        try:
            with open(os.path.join(os.environ[VARIABLE], _FILE)) as file:
                return cls(**json.load(file))
        except (KeyError, OSError, TypeError):
            return None

    def offer_to_children(self) -> Callable[[], None]:
        """Returns what ends the run."""
        path = filter(None, [_HOOK_FOLDER, os.environ.get("PYTHONPATH")])
        ours = {VARIABLE: self.shared, "PYTHONPATH": os.pathsep.join(path)}
        before, process = {name: os.environ.get(name) for name in ours}, os.getpid()
        os.environ.update(ours)

        def end() -> None:
            import shutil

            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})
            if os.getpid() == process:
                shutil.rmtree(self.shared, ignore_errors=True)

        return end

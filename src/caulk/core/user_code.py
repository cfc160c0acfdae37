"""Tell the files of the user's project from those of libraries, of Python and of caulk."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from typing import NamedTuple

_SITES = ("site-packages", "dist-packages", "__pypackages__")
_NOT_THE_USERS = tuple(
    os.path.dirname(os.path.realpath(path)) + os.sep
    for path in (os.__file__, os.path.dirname(__file__))
)


class Package(NamedTuple):
    """A top-level module or package, in a folder of installed ones."""

    site: str
    name: str

    @property
    def is_from_a_folder(self) -> bool:
        """It came by `pip install .`, and so is the user's own though it sits among others."""
        return self.name in _installed(self.site, from_a_folder=True)


def _package_at(path: str) -> Package | None:
    parts = path.split(os.sep)
    at = max((n for n, part in enumerate(parts) if part in _SITES), default=None)
    if at is not None:
        return Package(os.sep.join(parts[: at + 1]), "".join(parts[at + 1 : at + 2]))
    # `pip install --target` fills any folder, which may hold the user's own code too.
    for site in (_real(os.path.abspath(each)) for each in sys.path if type(each) is str):
        name = path[len(site) + 1 :].partition(os.sep)[0]
        if path.startswith(site + os.sep) and name in _installed(site):
            return Package(site, name)
    return None


@functools.lru_cache(maxsize=8192)
def _real(path: str) -> str:
    """`realpath` of an absolute path, which looks at each folder once for all the files in it."""
    folder, name = os.path.split(path)
    return (
        os.path.realpath(path)
        if not name or os.path.islink(path)
        else os.path.join(_real(folder), name)
    )


def installed_package(path: str) -> Package | None:
    """The installed package that a file or folder belongs to, if any."""
    if package := _package_at(_real(os.path.abspath(path))):
        return package
    # uv and PDM can install a library as links into their cache; flit links to the user's project.
    linked = _package_at(os.path.abspath(path))
    return linked if linked and not linked.is_from_a_folder else None


def is_project_file(path: str) -> bool:
    """Neither installed, nor part of Python, nor ours. `path` may be a folder."""
    real = _real(os.path.abspath(path)) + os.sep
    return not real.startswith(_NOT_THE_USERS) and installed_package(path) is None


@functools.cache
def _installed(site: str, *, from_a_folder: bool = False) -> frozenset[str]:
    """The top-level files and folders that an installer put in `site`."""
    found: set[str] = set()
    names = os.listdir(site) if os.access(site + os.sep, os.R_OK) else ()
    for record in (os.path.join(site, name) for name in names if name.endswith(".dist-info")):
        with contextlib.suppress(OSError, ValueError, KeyError):
            if not from_a_folder or _came_from_a_folder(record):
                with open(os.path.join(record, "RECORD"), "rb") as files:
                    found.update(os.fsdecode(line.split(b",")[0].split(b"/")[0]) for line in files)
    return frozenset(found)


def _came_from_a_folder(record: str) -> bool:
    with open(os.path.join(record, "direct_url.json"), "rb") as handle:
        origin = json.load(handle)
    # conda's packages name the folder in which they were built, on another machine.
    return "dir_info" in origin and os.path.isdir(_path_of(origin["url"]))


def _path_of(url: str) -> str:
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    return url2pathname(urlparse(url).path)

"""Give this process a view of the files in which every write goes to a scratch folder.

One call makes every mount read-only, and that is the guarantee. Overlays then let the script write
again: it sees its own changes under the usual names, and a file is copied only if it is changed.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import shutil
import socket
import stat
import struct
import tempfile
from collections.abc import Sequence
from typing import Any

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _FROM_HERE, _WHOLE_TREE = 442, -100, 0x8000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_SIGNAL_AT_PARENTS_DEATH, _SIGKILL = 1, 9
_OF_THE_KERNEL = ("/proc", "/sys", "/dev")
_MOST_COPIED = 256 << 20
"""Bytes of files that lie beside a mount point, where no overlay can cover them."""


def _call(name: str, *args: Any) -> None:
    given = [ctypes.c_long(a) if isinstance(a, int) else a for a in args]
    given = [os.fsencode(a) if isinstance(a, str) else a for a in given]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*given):
        raise OSError(number := ctypes.get_errno(), f"{name}: {os.strerror(number)}")


def _bind(source: str, target: str) -> None:
    _call("mount", source, target, None, _BIND | _RECURSIVE, None)


def _set_read_only(path: str, is_on: bool, *, whole_tree: bool = False) -> None:
    change = struct.pack("4Q", is_on, not is_on, 0, 0)
    flags = _WHOLE_TREE * whole_tree
    _call("syscall", _MOUNT_SETATTR, _FROM_HERE, path, flags, change, len(change))


def _leave_the_others() -> None:
    import fcntl

    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _NEW_MOUNTS | _NEW_NETWORK)
    except PermissionError:
        _call("unshare", _NEW_USERS | _NEW_MOUNTS | _NEW_NETWORK)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    # Without this, what we mount would show outside too.
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    with socket.socket() as handle:
        # The script's processes may talk to each other, as ranks and kernels do.
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _is_below(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, "")) and path != folder


class _View:
    """Works from within the scratch folder, whose own name is about to be covered."""

    def __init__(self, needed: Sequence[str]) -> None:
        self.needed = needed
        self.mounts: list[str] = []
        self.on_demand: list[str] = []
        self.worth_covering = [*needed, "/run"]
        self.room = _MOST_COPIED
        self.layers = "."
        with open("/proc/self/mounts", "rb") as table:
            for _, name, kind, options, *_ in map(bytes.split, table):
                path = os.fsdecode(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), name))
                self.mounts.append(path)
                self.on_demand += [path] * (kind == b"autofs")
                self.worth_covering += [path] * options.startswith(b"rw")

    def choose_layers(self) -> None:
        """Changes go to the disk, or to memory where the disk cannot hold an overlay's."""
        for name in ("memory", "trial"):
            os.mkdir(name)
        _call("mount", "tmpfs", "memory", "tmpfs", 0, None)
        try:
            self.overlay("trial", self.layers)
        except OSError:
            self.layers = "memory"
            self.overlay("trial", self.layers)

    def overlay(self, folder: str, layers: str) -> None:
        upper, work = (os.path.relpath(tempfile.mkdtemp(dir=layers), ".") for _ in range(2))
        # The kernel cannot copy a folder of another user's, so those on our way are made here.
        for path in (each for each in self.needed if _is_below(each, folder)):
            os.makedirs(os.path.join(upper, os.path.relpath(path, folder)), exist_ok=True)
        # A descriptor, since a comma or a colon in the name would split the options.
        lower = os.open(folder, os.O_PATH)
        try:
            options = f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},userxattr"
            _call("mount", "overlay", folder, "overlay", 0, options)
        finally:
            os.close(lower)

    def mirror(self, entry: str, status: os.stat_result, twin: str) -> None:
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(entry), twin)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(twin)
            _bind(entry, twin)
        elif stat.S_ISREG(status.st_mode):
            if status.st_size <= self.room and os.access(entry, os.R_OK):
                self.room -= status.st_size
                shutil.copy2(entry, twin)
            else:
                open(twin, "x").close()
                _bind(entry, twin)

    def rebuild(self, folder: str) -> None:
        """Cover a folder that has mounts in it with one that has the same entries, but sockets."""
        copy = os.path.relpath(tempfile.mkdtemp(dir=self.layers), ".")
        for entry, status in _entries_by_size(folder):
            # Other programs carry on meanwhile, and may remove what was listed.
            with contextlib.suppress(FileNotFoundError):
                self.mirror(entry, status, os.path.join(copy, os.path.basename(entry)))
        _bind(copy, folder)

    def cover(self, folder: str) -> None:
        """Make it writable if we can. What is left stays read-only."""
        if not any(_is_below(mount, folder) for mount in self.mounts):
            with contextlib.suppress(OSError):
                if folder not in self.on_demand or self.mounts.count(folder) > 1:
                    self.overlay(folder, self.layers)
        elif any(path == folder or _is_below(path, folder) for path in self.worth_covering):
            # An overlay would hide the mounts below it.
            with contextlib.suppress(OSError):
                if folder != "/" and folder not in self.on_demand:
                    self.rebuild(folder)
            for path in _folders_in(folder):
                is_asleep = folder in self.on_demand and path not in self.mounts
                if path not in _OF_THE_KERNEL and not is_asleep:
                    self.cover(path)


def _entries_by_size(folder: str) -> list[tuple[str, os.stat_result]]:
    """Without those that cannot be reached: one just removed, or a mount whose server is gone."""
    found = []
    for entry in os.scandir(folder):
        with contextlib.suppress(OSError):
            found.append((entry.path, entry.stat(follow_symlinks=False)))
    return sorted(found, key=lambda pair: pair[1].st_size)


def _folders_in(folder: str) -> list[str]:
    try:
        return [each.path for each in os.scandir(folder) if each.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def enter(scratch: str) -> None:
    """For a process with one thread. After an `OSError`, it must not run the user's code."""
    here = os.getcwd()
    needed = [os.path.realpath(p) for p in (here, os.path.expanduser("~"), tempfile.gettempdir())]
    _leave_the_others()
    _call("prctl", _SIGNAL_AT_PARENTS_DEATH, _SIGKILL, 0, 0, 0)
    view = _View(needed)
    _bind(scratch, scratch)
    _set_read_only("/", True, whole_tree=True)
    # CUDA names its threads through /proc.
    for path in (scratch, "/proc"):
        _set_read_only(path, False)
    os.chdir(scratch)
    view.choose_layers()
    view.cover("/")
    with contextlib.suppress(OSError):
        view.overlay("/dev/shm", "memory")
    os.chdir(here)
    if os.statvfs(tempfile.gettempdir()).f_flag & os.ST_RDONLY:
        raise OSError(0, f"no overlay can cover {tempfile.gettempdir()}")

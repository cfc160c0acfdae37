"""A file's bytes, which xopen unpacks, and its text, whose encoding chardet names."""

from __future__ import annotations

import codecs
import contextlib
import functools
import glob
import io
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

from xopen import xopen

from caulk.core.errors import InputError, closest

BLOCK = 1 << 18

# Among all code pages, chardet takes one in six short Western files for something else.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
_NO_ACCENTED_LETTER = re.compile(rb"[\x80-\xff]{3,}|[\xc2\xc3][\x80-\xbf]")


class RawFile:
    """A file that can be read from its start any number of times, even if it is a pipe."""

    def __init__(self, path: str, name: str, encoding: str | None) -> None:
        self.path, self.name, self.named_encoding = path, name, encoding
        self.resources = contextlib.ExitStack()
        self.notes: list[str] = []
        self.is_packed = not os.path.isfile(path)
        self.path = self.unpacked()
        self._size = os.path.getsize(self.path) or 1
        with self.bytes() as file:
            self.head, self.is_packed = file.read(4096), file is not self._stored

    @property
    def progress(self) -> float:
        return 1.0 if self._stored.closed else self._stored.tell() / self._size

    @contextlib.contextmanager
    def bytes(self) -> Iterator[IO[bytes]]:
        with contextlib.ExitStack() as opened:
            try:
                self._stored = stored = opened.enter_context(open(self.path, "rb"))
            except OSError as error:
                raise _unreadable(self.path, self.name, error) from None
            # xopen believes a name over the content, and browsers unpack a `.gz` as they save it.
            stored.raw.name = self.path if self.path.endswith(".zst") else ""  # type: ignore[attr-defined]
            try:
                yield opened.enter_context(xopen(stored, "rb", threads=0))
            except Exception as error:
                # Each codec has an error type of its own.
                codec = re.search("isal|igzip|zlib|lzma|zstd", type(error).__module__)
                if not (codec or isinstance(error, OSError | EOFError)):
                    raise
                problem = "is truncated" if isinstance(error, EOFError) else f"is damaged ({error})"
                raise InputError(f"{self.name} {problem}", "download or copy it again") from error

    def unpacked(self) -> str:
        """The path of the content as a plain file, which can be read in any order."""
        if not self.is_packed:
            return self.path
        with self.bytes() as source:
            path = os.path.join(self.resources.enter_context(tempfile.TemporaryDirectory()), "copy")
            with open(path, "wb") as target:
                shutil.copyfileobj(source, target)
        return path

    @functools.cached_property
    def encoding(self) -> str:
        with self.bytes() as file:
            blocks = iter(lambda: file.read(BLOCK) + file.readline(1 << 22), b"")
            # Plain ASCII says nothing, and the first accent may come after many rows.
            ahead = itertools.islice(blocks, 64 if self.is_packed else 4096)
            sample = next((it for it in ahead if not it.isascii() or b"\0" in it), b"")
        found = _detected(sample)
        if self.named_encoding and found in ("utf-8", "cp1252", None):
            if sample and found == "utf-8" != codecs.lookup(self.named_encoding).name[:5]:
                self.notes.append(f"{self.name} looks like UTF-8, but was read as --encoding says")
            return self.named_encoding
        if found == "cp1252":
            # Any bytes pass for Windows-1252, so another script would come out as nonsense.
            odd = sum(map(len, _NO_ACCENTED_LETTER.findall(sample)))
            if 2 * odd > len(_BEYOND_ASCII.findall(sample)):
                raise self._undecodable("utf-8")
            self.notes.append(f"{self.name} is not UTF-8 and was read as Windows-1252 (--encoding)")
        return found or "utf-8"

    @contextlib.contextmanager
    def text(self, *, keep_ends: bool = False) -> Iterator[IO[str]]:
        encoding = self.encoding
        # Translating line ends is slow, and in a file of LF lines a CR may be text.
        newline = "\n" if re.match(rb"[^\r\n]*\n", self.head) else "" if keep_ends else None
        try:
            with self.bytes() as file, io.TextIOWrapper(file, encoding, newline=newline) as text:
                yield text
        except UnicodeError as error:
            raise self._undecodable(encoding) from error

    def _undecodable(self, encoding: str) -> InputError:
        row = 1
        with self.bytes() as file, contextlib.suppress(UnicodeError):
            for line in io.TextIOWrapper(file, encoding, "surrogateescape"):
                line.encode()
                row += 1
        return InputError(
            f"{self.name}, row {row}: the text is not valid {encoding.upper()}, so the file is in "
            "another encoding, mixes two or is truncated",
            hint="name its encoding with --encoding, such as cp1252, cp1251, shift_jis or gbk",
        )


def _detected(sample: bytes) -> str | None:
    if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
        # What chardet would say, without the 0.15 s and 30 MB that its language models take.
        return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
    import chardet

    return chardet.detect(
        sample, max_bytes=len(sample), include_encodings=_ENCODINGS.split(), compat_names=False
    )["encoding"]


def _unreadable(path: str, name: str, error: OSError) -> InputError:
    if isinstance(error, IsADirectoryError):
        return InputError(f"{name} is a folder", "name a file in it")
    if not isinstance(error, FileNotFoundError):
        return InputError(f"cannot read {name}: {error.strerror}")
    folder, wanted = os.path.split(path)
    nearest = closest(wanted, glob.glob("*", root_dir=folder or ".")[:10_000])
    hint = nearest and f"did you mean {os.path.join(folder, nearest)!r}?"
    return InputError(f"{name} does not exist", hint)

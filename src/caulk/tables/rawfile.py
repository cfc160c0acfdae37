"""A file's bytes, unpacked, and its text, decoded."""

from __future__ import annotations

import codecs
import contextlib
import importlib
import importlib.util
import os
import re
import stat
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import IO

from caulk.core.errors import InputError, closest, require
from caulk.tables.options import MAX_FIELD

BLOCK = 1 << 18

_ARCHIVES = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz"}
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_ZSTD_SKIPPABLE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_HIGH_RUNS = re.compile(rb"[\x80-\xff]+")
_ENCODING_HINT = "name its encoding with --encoding, such as cp1252, cp1251, shift_jis or gbk"


class RawFile:
    """A file that can be read from its start any number of times, even if it is a pipe."""

    def __init__(self, path: str, name: str, resources: contextlib.ExitStack) -> None:
        self.name = name
        self.progress = 0.0
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                raise InputError(f"{name} is a folder", hint="name a file in it")
            self.path = path if stat.S_ISREG(status.st_mode) else _spool(path, resources)
            self.size = os.path.getsize(self.path)
            with open(self.path, "rb") as file:
                start = file.read(10)
        except FileNotFoundError:
            raise InputError(f"{name} does not exist", _nearest_file(path)) from None
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror or error}") from error
        self.archive = next(
            (kind for mark, kind in _ARCHIVES.items() if start.startswith(mark)), ""
        )
        if _BZIP2.match(start):
            self.archive = "bzip2"
        elif _ZSTD_SKIPPABLE.match(start):
            self.archive = "zstd"

    def blocks(self) -> Generator[bytes]:
        """The unpacked bytes. A damaged archive raises `_Damaged`."""
        with open(self.path, "rb") as file:
            try:
                for block in _unpack(file, self.archive):
                    self.progress = file.tell() / max(self.size, 1)
                    yield block
            except InputError:
                raise
            except Exception as error:
                # Each codec has error types of its own.
                if not self.archive:
                    raise InputError(f"cannot read {self.name}: {error}") from error
                cut = isinstance(error, EOFError) or "truncated" in str(error).lower()
                problem = "is truncated" if cut else f"is damaged ({error})"
                raise _Damaged(f"the {self.archive} archive {problem}") from error

    def head(self, size: int = 4096) -> bytes:
        start = b""
        with contextlib.closing(self.blocks()) as blocks, contextlib.suppress(_Damaged):
            for block in blocks:
                start += block[:size]
                if len(start) >= size:
                    break
        return start[:size]

    def unpacked_path(self, resources: contextlib.ExitStack) -> str:
        """A path to the unpacked bytes, for formats that are not read from front to back."""
        if not self.archive:
            return self.path
        path = _scratch(resources)
        try:
            with open(path, "wb") as file:
                file.writelines(self.blocks())
        except _Damaged as error:
            raise InputError(f"{self.name}: {error}", "download or copy it again") from error
        return path

    def text(self, encoding: str | None, note: Callable[[str], None]) -> Generator[str]:
        """The decoded text in pieces of any length, with CRLF as LF."""
        marked = _marked_encoding(self.head())
        decoder = codecs.getincrementaldecoder(marked or encoding or "utf-8")()
        undecided = not (marked or encoding)
        is_first, held = True, ""
        done = 0
        try:
            for block in _then_empty(self.blocks()):
                pending = decoder.getstate()[0]
                try:
                    piece = decoder.decode(block, not block)
                    undecided = undecided and piece.isascii()
                except UnicodeDecodeError as error:
                    readable = error.object[: error.start]
                    if not (undecided and readable.isascii() and _is_western(pending + block)):
                        line = self._line_at(done - len(pending) + error.start, marked or encoding)
                        raise self._undecodable(error, line, not block) from None
                    note(f"{self.name} is not UTF-8 and was read as Windows-1252 (see --encoding)")
                    decoder, undecided = codecs.getincrementaldecoder("cp1252")(), False
                    piece = decoder.decode(pending + block)
                done += len(block)
                if is_first and piece:
                    piece, is_first = piece.lstrip("\ufeff"), False
                piece, held = held + piece, ""
                if "\r" in piece:
                    if block and piece.endswith("\r"):
                        piece, held = piece[:-1], "\r"
                    piece = piece.replace("\r\n", "\n")
                yield piece
        except _Damaged as error:
            line = self._line_at(done, marked or encoding)
            raise InputError(
                f"{self.name}, near row {line}: {error}", "download or copy it again"
            ) from error
        except UnicodeError as error:
            raise InputError(f"cannot decode {self.name}: {error}", _ENCODING_HINT) from error

    def lines(self, encoding: str | None, note: Callable[[str], None]) -> Generator[str]:
        """The text in pieces that each hold whole lines and end in LF."""
        held: list[str] = []
        size = done = 0
        ending = None
        for piece in self.text(encoding, note):
            # Classic Mac files end each line in CR, though a quoted cell may still hold LF.
            ending = ending or re.search("[\r\n]", piece)
            if ending and ending[0] == "\r":
                piece = piece.replace("\r", "\n")
            end = piece.rfind("\n") + 1
            if size + (piece.find("\n") if end else len(piece)) > MAX_FIELD:
                raise InputError(
                    f"{self.name}, row {self._line_after(done, encoding)}: the line is longer "
                    f"than the limit of {MAX_FIELD:,} characters",
                    hint="check that this is a table, or shorten the cell",
                )
            if end:
                yield "".join([*held, piece[:end]])
                held, size, done = [], 0, done + 1
            held.append(piece[end:])
            size += len(piece) - end
        # DOS programs end a file with Ctrl-Z.
        if rest := "".join(held).removesuffix("\x1a"):
            yield rest + "\n"

    def _line_after(self, pieces: int, encoding: str | None) -> int:
        # Counting lines is left until a message needs them, since it costs a pass over the text.
        again = self.lines(encoding, lambda _: None)
        return 1 + sum(next(again).count("\n") for _ in range(pieces))

    def _line_at(self, offset: int, encoding: str | None) -> int:
        decoder = codecs.getincrementaldecoder(encoding or "latin-1")("replace")
        line = 1
        with contextlib.suppress(_Damaged):
            for block in self.blocks():
                line += decoder.decode(block[: max(offset, 0)]).count("\n")
                offset -= len(block)
                if offset <= 0:
                    break
        return line

    def _undecodable(self, error: UnicodeDecodeError, line: int, at_end: bool) -> InputError:
        place = f"{self.name}, row {line}"
        if at_end:
            return InputError(
                f"{place}: the file ends in the middle of a character",
                hint=f"it may be truncated; otherwise {_ENCODING_HINT}",
            )
        encoding = "Windows-1252" if error.encoding == "charmap" else error.encoding.upper()
        return InputError(
            f"{place}: byte 0x{error.object[error.start]:02X} is not valid {encoding}, so the file "
            "is in another encoding or mixes two",
            hint=_ENCODING_HINT,
        )


class _Damaged(Exception):
    pass


def _then_empty(blocks: Iterator[bytes]) -> Iterator[bytes]:
    yield from blocks
    yield b""


def _unpack(file: IO[bytes], archive: str) -> Iterator[bytes]:
    if archive == "gzip":
        return _frames(file, lambda: zlib.decompressobj(wbits=31), 1 << 15)
    if archive == "zstd":
        if importlib.util.find_spec("zstandard") or not importlib.util.find_spec("pyarrow"):
            zstandard = require("zstandard", "reading a zstd archive")
            # Its stream reader takes a truncated archive for a short one.
            unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 31)
            return _frames(file, unpacker.decompressobj, 1 << 12)
        file = importlib.import_module("pyarrow").CompressedInputStream(file, "zstd")
    elif archive:
        file = importlib.import_module("bz2" if archive == "bzip2" else "lzma").open(file)
    return iter(lambda: file.read(BLOCK), b"")


def _frames(file: IO[bytes], begin: Callable[[], zlib._Decompress], step: int) -> Iterator[bytes]:
    """Unpack frames that follow one another. `step` bounds what one call can expand to."""
    frame = begin()
    unpacked = bytearray()
    while packed := file.read(step):
        while packed:
            if frame.eof:
                if not (packed := packed.lstrip(b"\0")):
                    break
                frame = begin()
            unpacked += frame.decompress(packed)
            packed = frame.unused_data if frame.eof else b""
        while len(unpacked) >= BLOCK:
            yield bytes(unpacked[:BLOCK])
            del unpacked[:BLOCK]
    if unpacked:
        yield bytes(unpacked)
    if not frame.eof:
        raise EOFError


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # UTF-16 without its mark shows in the zero byte of every ASCII character.
    even, odd = start[:64:2].count(0), start[1:64:2].count(0)
    if max(even, odd) > len(start[:64]) // 8 and 4 * min(even, odd) < max(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_western(data: bytes) -> bool:
    """Whether bytes that are not UTF-8 look like Windows-1252: accents among plain letters."""
    runs = _HIGH_RUNS.findall(data)
    high = sum(map(len, runs))
    if 2 * sum(len(run) for run in runs if len(run) > 2) > high or not runs:
        return False
    try:
        data.decode("cp1252")
    except UnicodeDecodeError:
        return False
    # Mostly valid UTF-8 is UTF-8 with a fault in it.
    return 2 * len(data.decode("utf-8", "ignore").encode()) - 2 * (len(data) - high) < high


def _scratch(resources: contextlib.ExitStack) -> str:
    import tempfile

    return os.path.join(resources.enter_context(tempfile.TemporaryDirectory()), "table")


def _spool(path: str, resources: contextlib.ExitStack) -> str:
    import shutil

    copy = _scratch(resources)
    with open(path, "rb") as source, open(copy, "wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _nearest_file(path: str) -> str | None:
    folder, name = os.path.split(path)
    try:
        nearest = closest(name, os.listdir(folder or ".")[:10_000])
    except OSError:
        return None
    return f"did you mean {os.path.join(folder, nearest)!r}?" if nearest else None

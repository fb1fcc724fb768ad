"""Plain and packed files as blocks of decoded text that end at line ends."""

import gzip
import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

import charset_normalizer

from canviz.errors import InputError
from canviz.tables.limits import MAX_LINE_BYTES, check_unpacked

BLOCK = 8 * 2**20
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]


@dataclass(frozen=True)
class Source:
    """One file, on disk or inside a zip."""

    name: str
    size: int  # as stored
    open_stored: Callable[[], IO[bytes]]

    def open(self) -> IO[bytes]:
        stream = self.open_stored()
        if self.name.lower().endswith(".gz"):
            unpacked = gzip.GzipFile(fileobj=stream)
            unpacked.myfileobj = cast(io.FileIO, stream)  # so that closing one closes both
            return cast(IO[bytes], unpacked)
        return stream

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)


def file_source(path: Path, name: str) -> Source:
    return Source(name, path.stat().st_size, lambda: path.open("rb"))


def zip_sources(archive: zipfile.ZipFile) -> list[Source]:
    members = [m for m in archive.infolist() if not m.is_dir() and is_data_file(m.filename)]
    check_unpacked(sum(m.compress_size for m in members), sum(m.file_size for m in members))
    return [
        Source(m.filename, m.compress_size, lambda m=m: archive.open(m))  # type: ignore[misc]
        for m in sorted(members, key=lambda m: m.filename)
    ]


def is_data_file(name: str) -> bool:
    """Not Spark's _SUCCESS and .crc files, macOS's __MACOSX, or a read-me."""
    parts = PurePosixPath(name).parts
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in parts)
    return not hidden and not parts[-1].lower().startswith(("readme", "license", "licence"))


def text_blocks(source: Source, encoding: str | None) -> Iterator[str]:
    encoding = encoding or _detect_encoding(source)
    unpacked = 0
    with io.TextIOWrapper(source.open(), encoding) as text:
        try:
            while block := text.read(BLOCK):
                rest = text.readline(MAX_LINE_BYTES)
                if len(rest) == MAX_LINE_BYTES:
                    raise InputError(f"has a line of over {MAX_LINE_BYTES // 2**20} MB, the limit.")
                if "\0" in block:
                    raise InputError("holds NUL bytes: it is damaged, or not a table of text.")
                unpacked += len(block) + len(rest)
                check_unpacked(source.size, unpacked)
                yield (block + rest).replace("\ufeff", "")
        except UnicodeError as error:
            raise InputError(f"is not {encoding} throughout. Set --encoding.") from error


def _detect_encoding(source: Source) -> str:
    telling = _telling_bytes(source)
    matches = charset_normalizer.from_bytes(telling, cp_isolation=ENCODINGS, threshold=1.0)
    # The library can rank GB18030 above valid UTF-8, for names with many accents.
    if b"\0" not in telling and any("utf_8" in m.could_be_from_charset for m in matches):
        return "utf_8"
    match = matches.best()
    if match is None:
        raise InputError("is not text in an encoding that canviz knows. Set --encoding.")
    return match.encoding


def _telling_bytes(source: Source) -> bytes:
    """The first lines that are not plain ASCII, which may come late in a long file."""
    with source.open() as stream:
        while block := stream.read(BLOCK):
            check_unpacked(source.size, stream.tell())
            if b"\0" in block:
                return block[: 2**16]
            if not block.isascii():
                lines = (block + stream.readline(MAX_LINE_BYTES)).splitlines(keepends=True)
                return b"".join([line for line in lines if not line.isascii()][:2_000])
    return b""

"""The files that a path stands for: itself, a folder's parts or a zip's members, unpacked."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from canviz.errors import InputError
from canviz.tables.limits import check_unpacked

DELTA_LOG = "_delta_log"
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda packed: pa.CompressedInputStream(
        packed, "zstd"
    ),
    rb"\x04\x22\x4d\x18": lambda packed: pa.CompressedInputStream(packed, "lz4"),
}
# Such a folder keeps deleted rows, and only its own log says which rows are live.
_LOGGED_TABLES = {
    rf"(^|/){DELTA_LOG}/": "holds a Delta Lake table. Name that table's own folder, unpacked.",
    r"(^|/)\.hoodie/": "is a Hudi table, which canviz cannot read. Export it as Parquet.",
    r"(^|/)metadata/.*\.metadata\.json$": (
        "is an Iceberg table, which canviz cannot read. Export it as Parquet."
    ),
    r"(^|/)(delete_)?delta_\d+_\d+": (
        "is a transactional Hive table, which canviz cannot read. Export it as Parquet."
    ),
}


@dataclass(frozen=True)
class Source:
    """One file, on disk or inside a zip."""

    name: str
    size: int  # as stored
    open_stored: Callable[[], IO[bytes]]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked. What is packed is known by its first bytes, not by its name."""
        with self.open_stored() as stored:
            magic = stored.read(8)
            stored.seek(0)
            unpack = next((f for start, f in _UNPACKERS.items() if re.match(start, magic)), None)
            if unpack is None:
                yield stored
            else:
                with unpack(stored) as unpacked:
                    yield io.BufferedReader(_Limited(unpacked, self.size), 2**20)

    @property
    def partitions(self) -> dict[str, str]:
        """The `key=value` folders that it lies in."""
        found = re.findall(r"([^/=]+)=([^/]*)/", self.name)
        return {k: "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in found}


class _Limited(io.RawIOBase):
    """Stops a small file that unpacks to a huge one."""

    def __init__(self, stream: IO[bytes], packed: int) -> None:
        self._stream, self._packed, self._unpacked = stream, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(len(buffer))
        self._unpacked += len(content)
        check_unpacked(self._packed, self._unpacked)
        buffer[: len(content)] = content
        return len(content)


def find_sources(path: Path, stack: ExitStack) -> list[Source]:
    """The parts of the one table at `path`, in order. `stack` keeps a zip open."""
    if path.is_dir():
        if table := next((p for p in path.resolve().parents if (p / DELTA_LOG).is_dir()), None):
            raise InputError(f"is part of a Delta Lake table. Name the whole table: {table}")
        files = {f.relative_to(path).as_posix(): f for f in path.rglob("*") if f.is_file()}
        sources = [_file_source(files[name], name) for name in sorted(files)]
    elif path.suffix.lower() == ".zip":
        sources = _zip_sources(stack.enter_context(zipfile.ZipFile(path)))
    else:
        return [_file_source(path, path.name)]
    for pattern, problem in _LOGGED_TABLES.items():
        if any(re.search(pattern, source.name) for source in sources):
            raise InputError(problem)
    sources = [source for source in sources if source.size and _is_data_file(source.name)]
    if len({_family(source.name) for source in sources}) > 1:
        raise different_tables(sources)
    return sources


def different_tables(sources: list[Source]) -> InputError:
    names = [PurePosixPath(source.name).name for source in sources]
    listed = ", ".join(names if len(names) <= 5 else [*names[:5], "..."])
    return InputError(f"holds different tables ({listed}). Name each file by itself.")


def _family(name: str) -> str:
    """What the parts of one table share. "events" beside "items" is two tables."""
    stem = PurePosixPath(name).name.partition(".")[0]
    if re.match(r"(part|bucket|run)[-_\d]|\d+_\d|[0-9a-f]{8}", stem):  # named by a query engine
        return ""
    return re.sub(r"[0-9a-f-]{8,}|copy|[\d\W_]+", "", stem)


def _is_data_file(name: str) -> bool:
    """Not Spark's _SUCCESS and .crc files, macOS's __MACOSX, a manifest, or a read-me."""
    parts = PurePosixPath(name.lower()).parts
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in parts)
    about = re.match(r"readme|licen[cs]e|.*(\$folder\$|\.metadata|manifest(\.\w+)?)$", parts[-1])
    return not hidden and not about


def _file_source(path: Path, name: str) -> Source:
    return Source(name, path.stat().st_size, lambda: path.open("rb"))


def _zip_sources(archive: zipfile.ZipFile) -> list[Source]:
    members = [member for member in archive.infolist() if member.file_size]
    check_unpacked(sum(m.compress_size for m in members), sum(m.file_size for m in members))
    return [
        Source(member.filename, member.compress_size, partial(archive.open, member))
        for member in sorted(members, key=lambda member: member.filename)
    ]

"""A file of text as decoded blocks that end at line ends."""

import io
from collections.abc import Iterator

import chardet

from canviz.errors import InputError
from canviz.tables.limits import MAX_LINE_BYTES
from canviz.tables.sources import Source
from canviz.tables.table import Account

BLOCK = 8 * 2**20


def text_blocks(source: Source, encoding: str | None, account: Account) -> Iterator[str]:
    """Decode `source` as `encoding`, or else as chardet finds it, and note which in `account`."""
    if not encoding:
        encoding = chardet.detect(_lines_beyond_ascii(source), prefer_superset=True)["encoding"]
    if encoding is None:
        raise InputError("is not a table of text, nor in a format that canviz reads.")
    account.encodings = list(dict.fromkeys([*account.encodings, encoding]))
    with source.open() as stream, io.TextIOWrapper(stream, encoding) as text:
        try:
            while block := text.read(BLOCK):
                rest = text.readline(MAX_LINE_BYTES)
                if len(rest) == MAX_LINE_BYTES:
                    raise InputError(f"has a line of over {MAX_LINE_BYTES // 2**20} MB, the limit.")
                if "\0" in block:
                    raise InputError("holds NUL bytes: it is damaged, or not a table of text.")
                yield (block + rest).replace("\ufeff", "")
        except UnicodeError as error:
            raise InputError(f"is not {encoding} throughout. Set --encoding.") from error


def _lines_beyond_ascii(source: Source) -> bytes:
    """Only these tell encodings apart, and the first may come late in a long file."""
    with source.open() as stream:
        while block := stream.read(BLOCK) + stream.readline(MAX_LINE_BYTES):
            if b"\0" in block or not block.isascii():
                lines = io.BytesIO(block)
                return b"".join(line for line in lines if b"\0" in line or not line.isascii())
    return b""

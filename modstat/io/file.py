"""A file's content, as bytes and as text."""

import gzip
import os
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from modstat.errors import ModstatError

FilePath: TypeAlias = str | os.PathLike[str]

CHUNK_BYTES = 1 << 24
MOST_BYTES = 8_000_000_000
# Tables shrink 3 to 10 times, and single-cell counts up to 100. Small files may shrink further.
MOST_SHRINKAGE = 250
SMALL_BYTES = 250_000_000


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ModstatError(
            f"Expected the path of a file, not a {type(path).__name__}. For values that are "
            "already in memory, use ms.Dataset(values, samples=sheet)."
        )
    return Path(path).expanduser()


def check_unpacked_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > min(max(SMALL_BYTES, MOST_SHRINKAGE * packed), MOST_BYTES):
        raise ModstatError(
            f"{name} unpacks to more than the limit of {MOST_SHRINKAGE} times its size, or "
            f"{MOST_BYTES / 1e9:.0f} GB. If it is a real table and fits in memory, unpack it or "
            "save it as plain text first."
        )


def chunks(path: Path) -> Iterator[bytes]:
    """The content, unpacked if it is gzipped."""
    try:
        with path.open("rb") as packed:
            if not packed.peek(2).startswith(b"\x1f\x8b"):
                yield from iter(lambda: packed.read(CHUNK_BYTES), b"")
                return
            with gzip.GzipFile(fileobj=packed) as unpacked:
                while chunk := unpacked.read(CHUNK_BYTES):
                    read = packed.tell() if packed.seekable() else MOST_BYTES
                    check_unpacked_size(path.name, unpacked.tell(), read)
                    yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ModstatError(
            f"{path.name} is truncated or damaged ({error}). Download or save it again."
        ) from error
    except OSError as error:
        raise ModstatError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@dataclass(frozen=True)
class File:
    """The name to use in messages, and the uncompressed content."""

    name: str
    content: bytes

    @classmethod
    def load(cls, path: object, name: str | None = None) -> "File":
        location = as_path(path)
        return cls(name or location.name, b"".join(chunks(location)))

    @property
    def is_workbook(self) -> bool:
        # By content, since sequencing centres often name tab-separated text ".xls".
        return self.content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))

    @property
    def is_parquet(self) -> bool:
        return self.content[:4] == b"PAR1" and not self.content[4:5].decode("latin1").isprintable()

    @property
    def is_text(self) -> bool:
        return not self.is_workbook and not self.is_parquet

    @cached_property
    def utf8(self) -> bytes:
        """The text, with accents composed so that equal labels compare equal."""
        from bs4 import UnicodeDammit

        if not self.content:
            return b""
        decoded = UnicodeDammit(self.content, user_encodings=["utf-8", "cp1252"])
        text = decoded.unicode_markup or ""
        is_known = (decoded.original_encoding or "utf").startswith(("utf", "cp1252"))
        if not is_known or decoded.contains_replacement_characters or "\0" in text[:1000]:
            raise ModstatError(
                f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252, nor an Excel or "
                "Parquet file. Save it as CSV in UTF-8."
            )
        return unicodedata.normalize("NFC", text).encode()

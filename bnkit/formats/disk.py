"""Text in and bytes out. Output is written whole or not at all."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bnkit import limits
from bnkit.errors import Error, InvalidNetwork, InvalidQuery, Location, TooLarge
from bnkit.model.text import Source

PathLike = str | os.PathLike[str]


def read_source(path: PathLike) -> Source:
    """A file's text, unzipped if its name ends in .gz. A byte that is not UTF-8 becomes a lone surrogate."""
    name = os.fspath(path)
    try:
        with gzip.open(name) if name.lower().endswith(".gz") else Path(name).open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InvalidNetwork(f"cannot be read: {_reason(error)}", Location(name)) from None
    if len(content) > limits.FILE_BYTES:
        raise TooLarge(f"is larger than {limits.size_text(limits.FILE_BYTES)}", Location(name))
    if b"\0" in content[:100]:
        raise InvalidNetwork(
            "is not UTF-8 text", Location(name), "If it is UTF-16 ('Unicode'), save it as UTF-8."
        )
    return Source(name, content.decode("utf-8-sig", "surrogateescape"))


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place only if the block ends well."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise InvalidQuery("cannot be written: it is not an ordinary file", Location(os.fspath(path)))
        scratch.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidQuery(f"cannot be written: {_reason(error)}", Location(os.fspath(path))) from None


def write_whole(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_overwriting(output: PathLike, *inputs: PathLike | None) -> None:
    for source in inputs:
        if source and Path(source).exists() and Path(output).exists() and Path(output).samefile(source):
            raise Error(
                "is also an input, and would be overwritten",
                Location(os.fspath(output)),
                "Choose another name.",
            )

"""The stated limits. Those on input are fixed; those on a run are set with `limited`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from bnkit.errors import InvalidQuery, TooLarge

FILE_BYTES = 256 * 2**20
NESTING = 50
ALIAS_VALUES = 5_000_000
VARIABLES = 500_000
STATES = 20_000_000
TABLE_CELLS = 2**27
NETWORK_CELLS = 2**29
NUMBER_BITS = 2**21
ARRAY_BITS = 2**33
DEFAULT_WORK = 2e11

# Below this, asking the system how much memory is free would cost more than the run.
_ALWAYS_AVAILABLE = 2**26
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?)b?\s*", re.IGNORECASE)


class Limits(NamedTuple):
    memory: int | None = None
    work: float = DEFAULT_WORK
    progress: Callable[[float], None] | None = None


_limits: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039 (a tuple is immutable)
current = _limits.get


@contextmanager
def limited(
    *,
    memory: int | str | None = None,
    work: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> Iterator[None]:
    """Within the block, a run may use this much memory (bytes, or text such as "2GB") and this many
    multiplications. A long run calls `progress` with the share of its work that is done."""
    outer = current()
    if work is not None and not work > 0:
        raise InvalidQuery(f"the limit of work must be above 0, not {work}")
    allowed = outer.memory if memory is None else parse_size(str(memory))
    token = _limits.set(Limits(allowed, work or outer.work, progress or outer.progress))
    try:
        yield
    finally:
        _limits.reset(token)


@contextmanager
def within_the_stack() -> Iterator[None]:
    """Formulas and events that are each within the limit of nesting can together be too deep for Python."""
    try:
        yield
    except RecursionError:
        raise TooLarge("this is nested too deeply", fix="Give an inner part a variable of its own.") from None


def memory_allowed(wanted: float) -> int:
    """The bytes that a run which would like `wanted` may use: by default, half of what is available."""
    chosen = current().memory
    if chosen is not None:
        return chosen
    if wanted <= _ALWAYS_AVAILABLE:
        return _ALWAYS_AVAILABLE
    import psutil

    return psutil.virtual_memory().available // 2


def require(amount: float, limit: float, what: str, fix: str = "") -> None:
    """Refuse a job whose `amount` of `what` is past the limit."""
    if amount > limit:
        raise TooLarge(f"this needs {count_text(amount)} {what}; the limit is {count_text(limit)}", fix=fix)


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text)
    if not match or not float(match[1]) or len(text) > 30:
        raise InvalidQuery(f"'{text}' is not an amount of memory", fix="Write it like 500MB or 2GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2].lower() or " "))


def count_text(amount: float) -> str:
    from decimal import Decimal

    return f"{int(amount):,}" if amount < 1e10 else f"{Decimal(amount):.1e}".replace("+", "")


def size_text(size: float) -> str:
    for power, unit in enumerate(("bytes", "kB", "MB", "GB", "TB")):
        if size < 999.5 * 1000**power:
            return f"{size / 1000**power:.3g} {unit}"
    return f"{count_text(size)} bytes"

"""The limits of memory and work, as they bind formulas and tables. Each check comes before the cost is paid.

Work is counted as the engine counts it, in multiplications, which take about a nanosecond each.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np

from bnkit import limits
from bnkit.errors import TooLarge
from bnkit.numeric.array import Array, Numbers
from bnkit.numeric.rational import Rational, bits

# Limits are set with inference in mind, so a tight one does not stop an ordinary model from being read.
_FREE_BYTES = 2**26
_FREE_WORK = 2e9
# To make one cell of a table: its numerator, denominator and double, and the arrays in between.
CELL_BYTES = 56
# To resolve one name or number of a formula, keep it, and lower it.
_TERM_WORK = 40_000
_TERM_BYTES = 400
_FEW_CELLS = 10_000


def require_memory(size: float, what: str, fix: str) -> None:
    """Refuse `what` if it would take more bytes than a run may use."""
    if size > _FREE_BYTES and size > (allowed := limits.memory_allowed(size)):
        problem = f"{what} needs about {limits.size_text(size)} of memory"
        raise TooLarge(
            f"{problem}; the limit is {limits.size_text(allowed)}", fix=f"{fix}, or allow more memory."
        )


def _require_work(work: float, what: str, fix: str) -> None:
    """Refuse `what` if it would take more work than a run may do."""
    if work > _FREE_WORK and work > (allowed := limits.current().work):
        problem = f"{what} needs the work of about {limits.count_text(work)} multiplications"
        raise TooLarge(
            f"{problem}; the limit is {limits.count_text(allowed)}", fix=f"{fix}, or allow more work."
        )


def require_cells(shape: Iterable[int], bytes_each: int = CELL_BYTES) -> None:
    """Refuse to fill in a table of this shape, if there is no room to."""
    cells = math.prod(shape)
    if cells * bytes_each > _FREE_BYTES:
        what = f"a table of {limits.count_text(cells)} cells"
        require_memory(cells * bytes_each, what, "Use fewer states or parents")


def require_terms(count: int) -> None:
    """Refuse formulas that hold too many names and numbers, once their runs and repeats are spelt out."""
    if count * _TERM_WORK > _FREE_WORK:
        what = f"spelling out {limits.count_text(count)} terms"
        fix = "Let each step build on the one before, as in y(i-1) or x(i)"
        _require_work(count * _TERM_WORK, what, fix)
        require_memory(count * _TERM_BYTES, what, fix)


def require_formula(memory: float, work: float) -> None:
    """Refuse to go on working out a formula that needs this many bytes and multiplications."""
    fix = "Use fewer states or smaller numbers"
    require_memory(memory, "working out this formula", fix)
    _require_work(work, "working out this formula", fix)


def _cells(operands: Sequence[Numbers | Array]) -> int:
    """The size that the arrays broadcast to. This is several times quicker than `np.broadcast_shapes`."""
    return math.prod(map(max, zip_longest(*[one.shape[::-1] for one in operands], (), fillvalue=1)))


def operation_cost(operator: str, operands: Sequence[Numbers | Array]) -> tuple[float, float]:
    """About the bytes and the work that one operator of a formula takes on these arrays."""
    cells, exact, is_long = _cells(operands), [], operator in ("^", "choose")
    for one in operands:
        if isinstance(one, Rational):
            exact.append(one)
            is_long |= one.is_wide
    # On a few cells of 64 bits each, measuring the numbers would take longer than the operator can.
    if not exact or (cells <= _FEW_CELLS and not is_long):
        return cells * 32.0, cells * 20.0
    below = [bits(one.bottom) for one in exact]
    whole = [bits(one.top) + bottom for one, bottom in zip(exact, below, strict=True)]
    if operator == "^" and len(exact) == 2:
        base, exponent = exact
        highest = int(np.abs(exponent.top // exponent.bottom).max())
        # The last squaring is most of the work. Powers of 0 and 1 do not grow, and roots are not exact.
        grows = max(bits(base.top), below[0]) > 1 and not (exponent.top % exponent.bottom).any()
        whole = [min(whole[0] * highest, limits.NUMBER_BITS) // 2 if grows else 1] * 2
    multiplies = operator in ("*", "/", "mod", "^")
    size = sum(whole) if multiplies else max(whole) + sum(below)
    if size < 62 and operator != "choose":
        return cells * 32.0, cells * 20.0
    # Python's long integers have digits of 30 bits, and a product or a common divisor takes each with each.
    longest = whole if multiplies else below
    return cells * (150 + size / 4), cells * (300 + size / 10 + longest[0] * longest[-1] / 900)

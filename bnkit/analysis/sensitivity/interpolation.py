"""Where a lead is likely to reach 0, from a bracket and a few samples beside it: inverse interpolation.

Where the lead is smooth, this has twice the digits of the secant's zero. It is only a guess at where to look.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import islice

from bnkit.analysis.rounding import log10
from bnkit.analysis.sensitivity.objective import Sample

# Samples in the order of their points.
Path = Sequence[tuple[Fraction, Sample | None]]

_EACH_SIDE = 2
# A sample that is this many of the bracket's widths or falls away tells nothing, and might not fit in a float.
_FAR = 10**12
# A score that changes by this factor across a bracket is likely to be a power, and straighter in logarithms.
_STEEP = 3


def zero_of(path: Path, at: int, one: str, other: str) -> Fraction:
    """The point between a sample and the next at which two scores are equal. The lead must differ at those two."""
    (low, left), (high, right) = path[at : at + 2]
    assert left and right
    lead = _lead_for(left, right, one, other)
    first, last = lead(left), lead(right)
    assert first is not None and last is not None
    width, fall = high - low, first - last

    def beyond(
        samples: Iterable[tuple[Fraction, Sample | None]], place: float, level: float
    ) -> Iterator[tuple[float, float]]:
        """Places and leads in the bracket's own width and fall, well apart, for as long as the lead keeps falling."""
        for point, sample in samples:
            own = sample and lead(sample)
            if own is None or max(abs((point - low) / width), abs(own / fall)) > _FAR:
                return
            next_place, next_level = float((point - low) / width), float(own / fall)
            if abs(next_place - place) >= 0.5:
                if (next_level - level) * (next_place - place) >= 0:
                    return
                place, level = next_place, next_level
                yield place, level

    secant = float(first / fall)
    known = [(0.0, secant), (1.0, secant - 1)]
    known += islice(beyond(reversed(path[:at]), 0.0, secant), _EACH_SIDE)
    known += islice(beyond(path[at + 2 :], 1.0, secant - 1), _EACH_SIDE)
    # Lagrange's polynomial for the place in terms of the lead, at a lead of 0.
    place = sum(
        own * math.prod(theirs / (theirs - level) for _, theirs in known if theirs != level)
        for own, level in known
    )
    return low + width * Fraction(place if 0 < place < 1 else secant)


def _lead_for(left: Sample, right: Sample, one: str, other: str) -> Callable[[Sample], Fraction | None]:
    """The difference of the two scores, or the logarithm of their ratio where that is steep."""

    def log_ratio(sample: Sample) -> Fraction | None:
        top, bottom = sample.scores.get(one, 0), sample.scores.get(other, 0)
        return Fraction(log10(Fraction(top, bottom))) if top > 0 and bottom > 0 else None

    first, last = log_ratio(left), log_ratio(right)
    if first is not None and last is not None and abs(first - last) > math.log10(_STEEP):
        return log_ratio
    return lambda sample: sample.lead(one, other)

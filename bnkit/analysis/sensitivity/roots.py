"""Root finding, along an input at whose values the objective can only be sampled.

All the brackets in which the winner changes are narrowed together, a round at a time. In each round a bracket is cut
into even parts, which is safe at a jump, and is sampled around an interpolated zero, which is quick where the curve
is smooth. Wherever the lead dips between two samples, the dip is looked into as well, since the answer may cross and
come back there. The same is done at the edge of the values for which there is an answer.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from bnkit.analysis.rounding import log10, shortest_decimal
from bnkit.analysis.sensitivity.interpolation import Path, zero_of
from bnkit.analysis.sensitivity.objective import TIE, Sample

# Narrowing: the parts that a bracket is cut into, and the distances from its likely zero, in shares of its width.
PARTS = 10
OFFSETS = tuple(Fraction(1, 10**power) for power in (2, 4, 7, 10))
MOST_ROUNDS = 24
DIP_ROUNDS = 6
MOST_BRACKETS = 40

# The width of a finished bracket at an edge, relative to the size of the input.
_EDGE = Fraction(1, 10**6)
_TINY = Fraction(1, 10**300)

T = TypeVar("T")


class Request(NamedTuple):
    """The values at which a search wants the objective, and whether in fractions.

    `rounded` says that the values themselves may be taken as floats, which the steps of a derivative may not.
    """

    points: Sequence[Fraction]
    exact: bool = False
    rounded: bool = False


# A search yields a request and is sent the samples, so that many searches can share each run of the engine.
Search = Generator[Request, Sequence[Sample | None], T]
Samples = dict[Fraction, Sample | None]


class Domain(NamedTuple):
    """The values that an input may take, as far as that is known beforehand."""

    bounds: tuple[Fraction, Fraction] | None = None
    whole: bool = False


def take(samples: Samples, points: Iterable[Fraction], exact: bool) -> Search[bool]:
    """Samples the points that are new, and says whether there were any."""
    new = sorted(set(points) - samples.keys())
    if new:
        samples.update(zip(new, (yield Request(new, exact, rounded=not exact)), strict=True))
    return bool(new)


def narrow(samples: Samples, domain: Domain, exact: bool, start: Fraction | None = None) -> Search[None]:
    """Adds samples until every change is pinned down, or with a `start`, every one that may be nearest to it."""

    def new(points: Iterable[Fraction]) -> set[Fraction]:
        taken = (Fraction(round(point)) if domain.whole else point for point in points)
        return {point for point in taken if point not in samples}

    for done in range(MOST_ROUNDS):
        path: Path = sorted(samples.items())
        if start is not None:
            path = _within_reach(path, start)
        brackets = (_inside(path, at) for at in range(len(path) - 1))
        wanted = list(islice((points for points in map(new, brackets) if points), MOST_BRACKETS))
        if done < DIP_ROUNDS:
            wanted += [new(even(low, high, PARTS)) for low, high in islice(_dips(path), MOST_BRACKETS)]
        if not (yield from take(samples, (point for points in wanted for point in points), exact)):
            return


def _within_reach(path: Path, start: Fraction) -> Path:
    """The samples up to the nearest at which the start's winners have lost, and one more on the other side."""
    holding = next(sample.winners for point, sample in path if point == start and sample)
    lost = [abs(point - start) for point, sample in path if sample and sample.winners.isdisjoint(holding)]
    if not lost:
        return path
    reach = min(lost)
    nearer = [at for at, (point, _) in enumerate(path) if abs(point - start) < reach]
    return path[max(nearer[0] - 1, 0) : nearer[-1] + 2]


def _inside(path: Path, at: int) -> list[Fraction]:
    """Where to sample next between a sample and the next. Nowhere, if they agree or there is no more to learn."""
    (low, left), (high, right) = path[at : at + 2]
    if (left and left.winners) == (right and right.winners):
        return []
    width = high - low
    # Just under 1 it is the distance from 1 that matters, as it is for a reliability.
    size = max(1 - low, TIE) if 0.5 < low < high <= 1 else max(abs(low), abs(high))
    if width <= max(size * (TIE if left and right else _EDGE), _TINY):
        return []
    if left and right:
        one = min(left.winners - right.winners or left.winners)
        other = min(right.winners - left.winners or right.winners - {one})
        lead, fall = left.lead(one, other), left.lead(one, other) - right.lead(one, other)
        noise = max(left.noise, right.noise)
        if max(abs(lead), abs(lead - fall)) <= 4 * min(left.noise or noise, right.noise or noise):
            return []
        zero = low + width * lead / fall if fall else low
        # Just outside the noise, on both sides, is as close as a bracket can get.
        level = left.noise + (right.noise - left.noise) * (zero - low) / width
        closest = max(2 * width * level / abs(fall) if fall else width, size * TIE / 4)
        curved = zero_of(path, at, one, other) if fall else zero
        around = [(zero, closest), (curved, closest), *((curved, width * offset) for offset in OFFSETS)]
        aimed = [
            shortest_decimal(centre + way * offset * 3 / 4, centre + way * offset * 5 / 4)
            for centre, offset in around
            for way in (-1, 1)
        ]
    else:
        # Most ranges end at a round number, which one small step from each end tells at once.
        aimed = [low + size * _EDGE / 2, high - size * _EDGE / 2]
    return [point for point in (*aimed, *_parts(low, high)) if low < point < high]


def _parts(low: Fraction, high: Fraction) -> list[Fraction]:
    """Even parts, and even ratios too where the bracket spans many powers of ten."""
    points = even(low, high, PARTS)
    small, large = sorted((low, high), key=abs)
    if low < 0 < high:
        points.append(Fraction(0))
    elif abs(small) * 100 < abs(large):
        first, last = log10(small or _TINY), log10(large)
        powers = {math.floor(first + (last - first) * part / PARTS) for part in range(PARTS)}
        points += [(1 if large > 0 else -1) * Fraction(10) ** power for power in powers]
    return points


def even(low: Fraction, high: Fraction, parts: int) -> list[Fraction]:
    """The cuts between even parts. Each is moved to a short decimal close by, where a jump is likely to be."""
    step = (high - low) / parts
    centres = (low + step * part for part in range(1, parts))
    return [shortest_decimal(centre - step / 3, centre + step / 3) for centre in centres]


def _dips(path: Path) -> Iterator[tuple[Fraction, Fraction]]:
    """The brackets in which the winner's lead over some rival falls and rises again, by enough to hide a change."""
    for winners, stretch in groupby(path, lambda one: one[1] and one[1].winners):
        run = [(point, sample) for point, sample in stretch if sample]
        if not winners:
            continue
        _, first = run[0]
        for rival in first.scores.keys() - winners:
            distinct: list[tuple[Fraction, Fraction, Fraction]] = []
            last_lead = None
            for point, sample in run:
                lead = sample.lead(min(winners), rival)
                if last_lead is None or abs(lead - last_lead) > sample.noise:
                    distinct.append((point, lead, sample.noise))
                    last_lead = lead
            triples = zip(distinct, distinct[1:], distinct[2:], strict=False)
            for (low, before, _), (_, lead, noise), (high, after, _) in triples:
                # In a far tail the answer can grow many times over while the lead hardly moves.
                enough = min(lead, noise / TIE or lead) / 10
                if lead < min(before, after) and max(before, after) - lead > enough:
                    yield low, high

"""Flip points: where the winner changes along an input. A scan brackets each change, and `roots` narrows them.

Floats find a change, but a tie in floats proves nothing: an answer may only tend to the threshold, or a lead may
drown in a vast utility. So a tie counts only if the lead falls into it sharply, and where the answer is a fraction,
fractions have the last word. They also do the narrowing wherever floats would leave only a few digits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from bnkit.analysis.rounding import exactly, roughly, shortest_decimal
from bnkit.analysis.sensitivity.interpolation import Path
from bnkit.analysis.sensitivity.objective import Sample
from bnkit.analysis.sensitivity.roots import PARTS, Domain, Request, Samples, Search, even, narrow, take
from bnkit.inference.values import Value

# The scan: even steps from 0 to 1; distances from the start, in multiples of its size; and steps towards 0 and 1.
UNIT_STEPS = 20
DISTANCES = (
    *(Fraction(eighths, 8) for eighths in (1, 2, 4, 6, 8, 12, 16, 32, 72, 240)),
    *(Fraction(10**power) for power in (2, 3, 4, 6, 9, 12)),
)
DECADES = (1, 2, 4, 8, 16)
# An input that is not valid this far from a whole number, on either side, can only be whole.
BESIDE = Fraction(1, 1000)
# The width of a sharp fall into a tie, relative to the size of the input.
_SHARP = Fraction(1, 10**6)
# A lead that is this share of the scores, and a bracket that floats leave this wide, call for fractions.
_DROWNED = Fraction(1, 10**9)
_COARSE = Fraction(1, 10**7)
_BY_CHANCE = Fraction(1, 100)
_HAIR = Fraction(1, 10**40)


class Change(NamedTuple):
    """Between `near` and `far`, the winners `before` are caught up by `after`, at about the score `height`.

    `overtaken` says that they also fall behind, and `sure` that floats alone are enough to show the change.
    """

    near: Fraction
    far: Fraction
    before: frozenset[str]
    after: frozenset[str]
    height: Fraction
    overtaken: bool
    sure: bool


class Flip(NamedTuple):
    """Where the conclusion flips, and to what. If nowhere was found, `searched` is the range that was covered."""

    at: Value | None = None
    to: str | None = None
    searched: tuple[Value, Value] | None = None


def nearest_flip(start: Fraction, first: Sample, domain: Domain, exact: bool) -> Search[Flip]:
    """The change that is nearest to `start`, where the sample is `first`. `exact` allows a check in fractions."""
    samples: Samples = {start: first}
    in_fractions = exact and is_drowned(samples)
    yield from take(samples, _scan(start, domain), in_fractions)
    holding = first.winners
    if any(one and holding & one.winners and holding - one.winners for one in samples.values()):
        # It is a tie already, and this input can break it.
        return Flip(exactly(start) if exact else roughly(start), first.ranking[1])
    yield from narrow(samples, domain, in_fractions, start)
    path = sorted(samples.items())
    upwards = [one for one in path if one[0] >= start]
    downwards = [one for one in reversed(path) if one[0] <= start]
    found = [one for way in (downwards, upwards) for one in changes(way, abs(start), domain)]
    for change in sorted(found, key=lambda one: abs(one.near - start)):
        if (
            change.before <= holding
            and (at := (yield from checked(change, domain, exact, first.is_long))) is not None
        ):
            return Flip(at, next((name for name in first.scores if name in change.after), None))
    held = [point for point, sample in path if sample and sample.winners <= holding]
    return Flip(searched=(_roundest(held, held[0], start), _roundest(held, held[-1], start)))


def _roundest(points: Sequence[Fraction], end: Fraction, start: Fraction) -> Value:
    """Rounding lets a table be valid a little past the true end of its range, which is the round number there."""
    close = [point for point in points if abs(point - end) <= abs(end - start) / 10**9]
    return roughly(min(close, key=lambda point: (point.denominator, abs(point - end))))


def is_whole(start: Fraction) -> Search[bool]:
    """Whether an input is a whole number that cannot be moved a little either way, such as a number of trials."""
    if start.denominator != 1:
        return False
    beside = yield Request([start - BESIDE, start + BESIDE])
    return not any(beside)


def _scan(start: Fraction, domain: Domain) -> set[Fraction]:
    size = abs(start) or Fraction(1)
    points = {start + way * size * distance for distance in DISTANCES for way in (-1, 1)}
    points.update(start / 10**power for power in DECADES)
    if 0 <= start <= 1:
        points.update(Fraction(step, UNIT_STEPS) for step in range(UNIT_STEPS + 1))
        points.update(1 - (1 - start) / 10**power for power in DECADES)
        points.update(Fraction(1, 10**power) for power in DECADES)
    if domain.bounds:
        low, high = domain.bounds
        points.update(even(low, high, UNIT_STEPS))
        points = {min(max(point, low), high) for point in points}
    if domain.whole:
        points = {Fraction(round(point)) for point in (*points, start - 1, start + 1)}
        if domain.bounds:
            points = {point for point in points if low <= point <= high}
    return points


def is_drowned(samples: Samples) -> bool:
    """Whether all the scores lie so close together, for their size, that floats could hardly tell them apart."""
    scores = [sample.scores.values() for sample in samples.values() if sample]
    gaps = [max(own) - min(own) for own in scores]
    return any(gaps) and all(
        gap <= _DROWNED * max(map(abs, own)) for gap, own in zip(gaps, scores, strict=True)
    )


def changes(path: Path, size: Fraction, domain: Domain) -> Iterator[Change]:
    """Each time that the winners are caught up or overtaken along the samples. `size` is typical of the input."""
    start = next((sample for _, sample in path if sample), None)
    if start is None:
        return
    held: tuple[Fraction, Sample] | None = None
    between: list[tuple[Fraction, Sample | None]] = []
    for point, sample in path:
        if held is None:
            held = None if sample is None else (point, sample)
            continue
        _, last = held
        if sample and sample.winners.isdisjoint(last.winners):
            yield from _change(*held, [*between, (point, sample)], start, size, domain)
        elif sample and sample.winners <= last.winners:
            yield from _change(*held, between, start, size, domain)
        else:
            between.append((point, sample))
            continue
        held, between = (point, sample), []
    if held:
        yield from _change(*held, between, start, size, domain)


def _change(
    near: Fraction, last: Sample, beyond: Path, start: Sample, size: Fraction, domain: Domain
) -> Iterator[Change]:
    """The change, if any, in the samples that follow the `last` clear win: ties and gaps, and perhaps a loss."""
    answered = [(point, sample) for point, sample in beyond if sample]
    if not answered:
        return
    (first, caught), (far, final) = answered[0], answered[-1]
    overtaken = final.winners.isdisjoint(last.winners)
    sharp = [point for point, _ in answered if abs(point - near) <= _SHARP * max(size, abs(near))]
    if domain.whole:
        near = far = first
    elif sharp:
        far = sharp[-1]
    elif overtaken:
        gaps = [point for point, sample in beyond if sample is None]
        near = gaps[-1] if gaps else near
    after = (final if overtaken else caught).winners - last.winners
    height = max(caught.scores.values())
    # A cost that all the options share can grow until its rounding hides a lead that never fell.
    fell = abs(start.lead(min(last.winners), min(after))) >= 4 * caught.noise
    yield Change(near, far, last.winners, after, height, overtaken, overtaken or (bool(sharp) and fell))


def checked(change: Change, domain: Domain, exact: bool, is_long: bool = False) -> Search[Value | None]:
    """The point of the change, with no more digits than are known; None if it does not bear checking.

    It is exact if fractions show that the winners hold until just before a short fraction, and no further.
    `is_long` says that the answer itself is a long fraction.
    """
    near, far = change.near, change.far
    decimal = shortest_decimal(near, far)
    if not exact:
        if not change.sure:
            return None
        return exactly(decimal) if domain.whole else roughly(decimal)
    low, high = sorted((near, far))
    fractions = (((low + high) / 2).limit_denominator(10**power) for power in range(6))
    guess = next((one for one in fractions if low <= one <= high), decimal)
    # So many digits fit any bracket this narrow by chance, and long fractions would take long to show that.
    reach = (high - low) / _BY_CHANCE
    few_digits = shortest_decimal(guess - reach, guess + reach) == guess
    by_chance = guess.denominator**2 * (high - low) > _BY_CHANCE and not few_digits
    is_coarse = high - low > _COARSE * max(abs(low), abs(high))
    if is_long and by_chance and not is_coarse and change.overtaken and not domain.whole:
        return roughly(decimal)
    hair = (far - near) * _HAIR
    samples = yield Request([guess - hair, guess, guess + hair, far], exact=True)
    before, at, after, beyond = (sample and sample.winners <= change.before for sample in samples)
    if (domain.whole or before or guess == near) and False in (at, after):
        return exactly(guess)
    if is_coarse and change.overtaken and not domain.whole and (finer := (yield from _in_fractions(change))):
        return (yield from checked(finer, domain, exact, is_long))
    return roughly(decimal) if change.sure and not beyond else None


def _in_fractions(change: Change) -> Search[Change | None]:
    """The change in a much narrower bracket, where rounding in large scores has kept floats from finding one."""
    samples: Samples = {}
    yield from take(samples, (change.near, change.far), exact=True)
    yield from narrow(samples, Domain(), exact=True)
    path, width = sorted(samples.items(), reverse=change.far < change.near), abs(change.far - change.near)
    finer = next((one for one in changes(path, width, Domain()) if one.overtaken), None)
    return finer if finer and abs(finer.far - finer.near) < width / PARTS else None

"""The slope and the nearest zero of a curve that can only be sampled, and may have no value at some points."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Rational
from bnkit.inference.results import Value, value_of

# The value at a point, in fractions where the second argument allows them; None where there is no value.
Curve = Callable[[Fraction, bool], Numbers | None]

_SHORT = 10**12
_TINY = 1e-300
_HALVINGS = 40
_GAPS_ALLOWED = 3
_EXACT_STEP = Fraction(1, 10**50)
# How far off a curve's values may be, relative to their size.
_NOISE = {True: Fraction(1, 10**140), False: Fraction(1, 10**14)}


def fraction_near(number: Numbers) -> Fraction:
    if isinstance(number, Rational):
        return number.fractions()[0]
    mantissa = Fraction(number.mantissa.item())
    return mantissa and mantissa * Fraction(2) ** int(number.exponent.item())


def exactly(number: Fraction) -> Value:
    return value_of(numbers.constant(number))


def roughly(number: Fraction) -> Value:
    return exactly(number)._replace(exact=None)


class _Estimate(NamedTuple):
    slope: Fraction
    noise: Fraction
    smooth: bool = True


def slope(curve: Curve, point: Fraction, height: Numbers) -> Value | None:
    """The derivative, by differences; None at a jump, at a corner, or if the curve has no value close by.

    In fractions the step is so small that a short fraction, if that is what the derivative is, shows plainly.
    """
    base = fraction_near(height)
    if isinstance(height, Rational) and (found := _quotient(curve, point, base, _EXACT_STEP)):
        if not found.smooth:
            return None
        short = found.slope.limit_denominator(_SHORT)
        plain = base.denominator < _SHORT**2 and abs(short - found.slope) <= abs(found.slope) / 10**60
        return exactly(short) if plain else roughly(found.slope)
    steps = (_quotient(curve, point, base, Fraction(1, 10**power)) for power in (5, 7, 9))
    if not (found := next((one for one in steps if one and one.smooth), None)):
        return None
    # A faint slope is lost in the rounding of a small step.
    for power in (3, 1):
        if found.noise > abs(found.slope) / 10**7:
            wider = _quotient(curve, point, base, Fraction(1, 10**power))
            found = (
                wider
                if wider and wider.smooth and abs(wider.slope - found.slope) <= 2 * found.noise
                else found
            )
    return roughly(found.slope)


def _quotient(curve: Curve, point: Fraction, base: Fraction, step: Fraction) -> _Estimate | None:
    """Extrapolated from two steps on each side that has values. It is `smooth` if all of them agree."""
    size = step * (min(point, 1 - point) if 0 < point < 1 else abs(point) or 1)
    exact, sides, bends = step == _EXACT_STEP, [], []
    for offset in (size, -size):
        near, far = curve(point + offset, exact), curve(point + 2 * offset, exact)
        if near is None or far is None:
            continue
        if exact and not (isinstance(near, Rational) and isinstance(far, Rational)):
            return None
        short, long = (fraction_near(near) - base) / offset, (fraction_near(far) - base) / (2 * offset)
        sides.append(2 * short - long)
        bends.append(abs(short - long))
    if not sides:
        return None
    mean, noise = (sides[0] + sides[-1]) / 2, _NOISE[exact] * abs(base) / size
    if max(abs(sides[0]), abs(sides[-1])) <= noise + max(bends) / 100:
        return _Estimate(Fraction(0), noise)
    smooth = max(*bends, abs(sides[0] - sides[-1])) <= abs(mean) / 1000 + 10 * noise
    return _Estimate(mean, noise, smooth)


def nearest_zero(
    curve: Curve, start: Fraction, *, bounded: bool = False, whole: bool = False, rough: bool = False
) -> Value | None:
    """The nearest point at which the curve reaches 0, tried at ever wider steps on both sides.

    A curve that is 0 everywhere has none.
    `bounded` keeps to the range from 0 to 1, and `whole` to whole numbers. `rough` says that it has no slope.
    """
    side = _sign(curve(start, False))
    if not side:
        if not any(_sign(curve(point, True)) for point in _trials(start, bounded, whole)):
            return None
        return exactly(start) if _is_zero(curve, start) else roughly(start)
    # A jump at the very start would take a long search to close in on.
    hair = (abs(start) or 1) * _EXACT_STEP
    if rough and any(_sign(curve(start + way * hair, False)) == -side for way in (1, -1)):
        return exactly(start)
    last: dict[int, Fraction | None] = {-1: start, 1: start}
    gaps = {-1: 0, 1: 0}
    found: list[tuple[Fraction, Value]] = []
    for point in sorted(
        set(_trials(start, bounded, whole)) - {start}, key=lambda one: (abs(one - start), one)
    ):
        way = 1 if point > start else -1
        before = last[way]
        if gaps[way] >= _GAPS_ALLOWED or (found and (before is None or abs(before - start) >= min(found)[0])):
            continue
        sign = _sign(curve(point, False))
        last[way], gaps[way] = (None, gaps[way] + 1) if sign is None else (point, 0)
        if sign != side and before is not None:
            if zero := zero_between(curve, before, point, whole=whole):
                found.append((abs(Fraction(zero.value) - start) + len(found) * Fraction(_TINY), zero))
            gaps[way] = gaps[way] if sign is None else _GAPS_ALLOWED
        elif sign not in (side, None):
            last[way] = None
    return min(found)[1] if found else None


def only_whole(valid: Callable[[Fraction], bool], start: Fraction) -> bool:
    """Whether an input is a whole number that cannot be moved a little either way, such as a number of trials."""
    return start.denominator == 1 and not any(valid(start + Fraction(way, 1000)) for way in (1, -1))


def _trials(start: Fraction, bounded: bool, whole: bool) -> Iterator[Fraction]:
    scale = abs(start) or Fraction(1)
    factors = [Fraction(2) ** power for power in (-4, -3, -2, -1, 0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 40)]
    points = [start + way * scale * factor for factor in factors for way in (-1, 1)]
    points += [start / 10**power for power in (1, 2, 4, 8, 16)]
    if 0 <= start <= 1:
        points += [Fraction(tenths, 10) for tenths in range(11)]
        points += [1 - (1 - start) / 10**power for power in (1, 2, 4, 8)]
    if whole:
        points = [Fraction(round(point)) for point in (*points, start - 1, start + 1)]
    return (point for point in points if not bounded or 0 <= point <= 1)


def _sign(height: Numbers | None) -> int | None:
    return None if height is None else int(numbers.sign(height).item())


def _is_zero(curve: Curve, point: Fraction) -> bool:
    height = curve(point, True)
    return isinstance(height, Rational) and not _sign(height)


class _NoValue(Exception):
    pass


def zero_between(curve: Curve, near: Fraction, far: Fraction, *, whole: bool = False) -> Value | None:
    """Where the curve leaves the side that it is on at `near`. At `far` it has left it, or has no value."""
    side, beyond = _sign(curve(near, False)), _sign(curve(far, False))
    assert side
    for attempt in range(_HALVINGS + 1):
        if abs(far - near) <= 1 if whole else beyond is not None:
            break
        # Most ranges end at a round number, which a first small step tells at once.
        share = Fraction(1, 2) if attempt or whole else Fraction(1, 2**_HALVINGS)
        middle = near + (far - near) * share
        middle = Fraction(round(middle)) if whole else middle
        sign = _sign(curve(middle, False))
        if sign is None and share < 0.5:
            return None
        near, far, beyond = (middle, far, beyond) if sign == side else (near, middle, sign)
    if beyond is None:
        return None
    try:
        return exactly(far) if whole else _tidied(curve, _root(curve, near, far, side))
    except _NoValue:
        return None


def _root(curve: Curve, near: Fraction, far: Fraction, side: int) -> float:
    from scipy.optimize import brentq

    def height(point: float) -> float:
        at = {float(near): near, float(far): far}.get(point, Fraction(repr(point)))
        value = curve(at, False)
        if value is None:
            raise _NoValue
        # A stretch of ties is to be found at its near end, so a 0 that is well inside one counts as past it.
        if not _sign(value) and _sign(curve(at + (near - far) / 10**8, False)) == side:
            return 0.0
        size = min(max(abs(numbers.floats(value).item()), _TINY), 1 / _TINY)
        return math.copysign(size, _sign(value) or -side)

    ends = float(near), float(far)
    if ends[0] == ends[1]:
        return ends[0]
    return float(
        brentq(height, *ends, xtol=abs(ends[1] - ends[0]) * 1e-30, rtol=1e-13, maxiter=200, disp=False)
    )


def _tidied(curve: Curve, root: float) -> Value:
    """The short fraction that the root stands for, if the curve is exactly 0 there."""
    for guess in dict.fromkeys([Fraction(root).limit_denominator(10**5), Fraction(f"{root:.8g}")]):
        if abs(guess - Fraction(root)) <= max(abs(root) * 1e-10, 1e-25) and _is_zero(curve, guess):
            return exactly(guess)
    return Value(float(f"{root:.11g}"))

"""The named distributions that can stand for a row. To add one, write its function and list it in `FAMILIES`.

Each function takes the states' values, shaped (states,), and its arguments, shaped (rows, 1). It returns the
mass of each state in each row.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.engine import numbers, rational, wide
from bnkit.engine.numbers import ONE, Numbers, floats, sign, subtract
from bnkit.engine.rational import Array, Rational
from bnkit.language.evaluate import EVERYWHERE, choose, forbid, is_whole, power, require_table

# Past this many binary digits in a table, its fractions would take seconds to write out.
EXACT_BITS = 2**27


def _require(holds: Array, problem: str) -> None:
    forbid(~holds, EVERYWHERE, problem)


def _counts(values: Numbers, low: Numbers, high: Numbers) -> tuple[Array, Numbers]:
    """Which states lie in low..high, and the states with the others replaced by a harmless count."""
    inside = is_whole(values) & (numbers.compare(values, low) >= 0) & (numbers.compare(values, high) <= 0)
    wanted = floats(subtract(high, low)) + 1
    _require(inside.sum(-1, keepdims=True) >= wanted, "has mass outside the states")
    return inside, numbers.floor(numbers.where(inside, values, low))


def _require_count(value: Numbers, name: str) -> None:
    _require(is_whole(value) & (sign(value) >= 0), f"needs {name} to be a whole number that is not negative")
    _require(floats(value) < 1e300, f"needs {name} to be below 1e300")


def binomial(values: Numbers, n: Numbers, p: Numbers) -> Numbers:
    _require_count(n, "n")
    q = subtract(ONE, p)
    _require((sign(p) >= 0) & (sign(q) >= 0), "needs p from 0 to 1")
    inside, k = _counts(
        values, numbers.where(sign(q) == 0, n, numbers.ZERO), numbers.where(sign(p) == 0, numbers.ZERO, n)
    )
    if isinstance(p, Rational) and inside.size * floats(n).max() * rational.bits(p.bottom) < EXACT_BITS:
        ways = choose(EVERYWHERE, n, k)
    else:
        from scipy.special import betaln

        tops, picks = floats(n), floats(k)
        ways = wide.of_logs(-np.log1p(tops) - betaln(picks + 1, tops - picks + 1))
        p, q = numbers.inexact(p), numbers.inexact(q)
    mass = reduce(numbers.multiply, (ways, power(EVERYWHERE, p, k), power(EVERYWHERE, q, subtract(n, k))))
    return numbers.where(inside, mass, numbers.ZERO)


def hypergeometric(values: Numbers, population: Numbers, successes: Numbers, draws: Numbers) -> Numbers:
    for value, name in ((population, "the population"), (successes, "successes"), (draws, "draws")):
        _require_count(value, name)
    failures = subtract(population, successes)
    _require((sign(failures) >= 0) & (numbers.compare(draws, population) <= 0), "exceeds its population")
    forced = subtract(draws, failures)
    low = numbers.where(sign(forced) > 0, forced, numbers.ZERO)
    inside, k = _counts(values, low, numbers.where(numbers.compare(draws, successes) < 0, draws, successes))
    if inside.size * floats(draws).max() * np.log2(floats(population).max() + 1) > 4 * EXACT_BITS:
        # Each count's mass follows from the one before, which keeps more digits than three huge factorials.
        good, bad, drawn = floats(successes), floats(failures), floats(draws)
        counts = floats(low) + np.arange(inside.shape[-1] - 1)
        ratios = (good - counts) / (counts + 1) * ((drawn - counts) / (bad - drawn + counts + 1))
        logs = np.pad(np.log(np.where(ratios > 0, ratios, 1)).cumsum(-1), ((0, 0), (1, 0)))
        chosen = np.take_along_axis(logs, floats(subtract(k, low)).astype(np.intp), -1)
        mass = numbers.where(inside, wide.of_logs(chosen), numbers.ZERO)
        return numbers.divide(mass, numbers.total(mass, -1))
    ways = numbers.multiply(
        choose(EVERYWHERE, successes, k), choose(EVERYWHERE, failures, subtract(draws, k))
    )
    return numbers.where(inside, numbers.divide(ways, choose(EVERYWHERE, population, draws)), numbers.ZERO)


def _borders(values: Numbers) -> tuple[Array, Array]:
    """The midpoints between neighbouring values, and each state's rank among the values."""
    rising, ranks = numbers.distinct(values)
    _require(np.array([rising.shape == values.shape]), "needs states with different values")
    pairs = numbers.add(numbers.pick(rising, slice(1, None)), numbers.pick(rising, slice(None, -1)))
    return (
        floats(numbers.multiply(pairs, numbers.constant(Fraction(1, 2)))) if len(ranks) > 1 else np.zeros(0)
    ), ranks


def _between(below: Array, above: Array, ranks: Array) -> Numbers:
    """The mass between borders, from the logs of the mass on either side. The smaller tail is the precise one."""
    edges = ((0, 0), (1, 1))
    below = np.pad(below, edges, constant_values=((0, 0), (-np.inf, 0)))
    above = np.pad(above, edges, constant_values=((0, 0), (0, -np.inf)))
    lower = below[:, 1:] <= above[:, :-1]
    whole, part = np.where(lower, below[:, 1:], above[:, :-1]), np.where(lower, below[:, :-1], above[:, 1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(whole > part, whole + np.log(-np.expm1(part - whole)), -np.inf)
    return wide.of_logs(logs[:, ranks])


def normal(values: Numbers, mean: Numbers, sd: Numbers) -> Numbers:
    from scipy.special import log_ndtr

    _require(sign(sd) > 0, "needs sd above 0")
    borders, ranks = _borders(values)
    with np.errstate(all="ignore"):
        scores = np.clip(np.nan_to_num((borders - floats(mean)) / floats(sd)), -1e140, 1e140)
    return _between(log_ndtr(scores), log_ndtr(-scores), ranks)


def beta(values: Numbers, a: Numbers, b: Numbers) -> Numbers:
    from scipy.special import betainc, betaln

    _require((sign(a) > 0) & (sign(b) > 0), "needs a and b above 0")
    borders, ranks = _borders(values)

    def log_below(x: Array, p: Array, q: Array) -> Array:
        share = betainc(p, q, x)
        with np.errstate(all="ignore"):
            # Where that underflows, the continued fraction for the tail settles within a few terms.
            depth = np.ones_like(share)
            for m in range(20, -1, -1):
                depth = 1 + (m + 1) * (q - m - 1) * x / ((p + 2 * m + 1) * (p + 2 * m + 2)) / depth
                depth = 1 - (p + m) * (p + q + m) * x / ((p + 2 * m) * (p + 2 * m + 1)) / depth
            tail = p * np.log(x) + q * np.log1p(-x) - np.log(p) - betaln(p, q) - np.log(depth)
            return np.asarray(np.where(share > 1e-280, np.log(share), tail))

    inside, p, q = np.clip(borders, 0, 1), floats(a), floats(b)
    return _between(log_below(inside, p, q), log_below(1 - inside, q, p), ranks)


def poisson(values: Numbers, rate: Numbers) -> Numbers:
    from scipy.special import gammaln

    _require(sign(rate) >= 0, "needs a rate that is not negative")
    borders, ranks = _borders(values)
    rates = floats(rate)
    reach = max(rates.max(), borders.max(initial=0))
    limits.require(min(reach, 1e300), limits.STATES, "counts in a Poisson distribution")
    counts = np.arange(int(reach + 10 * np.sqrt(reach) + 50))
    require_table((len(rates), len(counts)))
    with np.errstate(invalid="ignore"):
        logs = np.where(counts > 0, counts * numbers.logs(rate), 0.0) - rates - gammaln(counts + 1)
    # A count that lies on a border gives half of its mass to each side.
    masses = np.full((len(ranks), len(rates)), -np.inf)
    for side in ("left", "right"):
        np.logaddexp.at(masses, borders.searchsorted(counts, side), logs.T - wide.LOG_2)
    return wide.of_logs(masses.T[:, ranks])


class Family(NamedTuple):
    arguments: tuple[str, ...]
    mass: Callable[..., Numbers]


FAMILIES = {
    "binomial": Family(("n", "p"), binomial),
    "hypergeometric": Family(("population", "successes", "draws"), hypergeometric),
    "normal": Family(("mean", "sd"), normal),
    "poisson": Family(("rate",), poisson),
    "beta": Family(("a", "b"), beta),
}

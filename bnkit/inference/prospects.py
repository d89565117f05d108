"""Expected utility as a table over a few variables, and its average over those that are not yet known."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from functools import reduce
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.engine import numbers, rational, wide
from bnkit.engine.join import Scope, aligned
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational
from bnkit.errors import TooLarge, listing
from bnkit.inference.expressions import values_over
from bnkit.inference.joint import joint
from bnkit.inference.problem import problem_of
from bnkit.inference.pruning import requisite
from bnkit.inference.situation import Situation
from bnkit.inference.weights import solve
from bnkit.model.expression import Expression, variables_in

MOST_CELLS = 2**24
_BYTES_PER_CELL = 100
# Fractions that nobody insisted on are given up past so many cells, or binary digits in one of them.
_CHEAP_CELLS = 50_000
_CHEAP_BITS = 2_000


class Prospect(NamedTuple):
    """`mean` has an axis for each variable of `scope`.

    `size` is what it would be if no gain cancelled a loss, which says how large its rounding errors can be.
    """

    scope: Scope
    mean: Numbers
    size: Array

    def over(self, scope: Scope) -> Prospect:
        """The same, with an axis of length 1 for each further variable."""
        if not self.scope:
            return self._replace(scope=scope)
        mean = self.mean.moved(lambda part: aligned(part, self.scope, scope))
        return Prospect(scope, mean, aligned(self.size, self.scope, scope))


def shape_of(situation: Situation, scope: Sequence[int]) -> tuple[int, ...]:
    """The shape of a table over the scope, if there is room for one."""
    network = situation.network
    cells = network.space.cells(scope)
    memory = cells * _BYTES_PER_CELL
    if cells > MOST_CELLS or len(scope) > 60 or memory > limits.memory_allowed(memory):
        names = listing(network.variables[one].name for one in scope)
        room = min(MOST_CELLS, limits.memory_allowed(memory) // _BYTES_PER_CELL)
        raise TooLarge(
            f"choosing well takes a table of {limits.count_text(cells)} cells, over {names}; "
            f"there is room for {limits.count_text(room)}",
            fix="Use fewer stages or states, or let each decision know the state that sums up the past.",
        )
    return tuple(network.space.sizes[one] for one in scope) or (1,)


def prospect_of(situation: Situation, term: Expression) -> Prospect:
    """A term's value, with the observed variables in their states."""
    mentioned, evidence = variables_in(term), situation.evidence
    shape = shape_of(situation, mentioned)
    index = tuple(evidence.get(one, slice(None)) for one in mentioned)
    wanted = np.zeros(shape, np.int64)
    wanted[index] = 1
    values = numbers.spread(values_over(situation, term, mentioned, Rational(wanted)), shape)
    mean = numbers.pick(values, index)
    return Prospect(
        tuple(one for one in mentioned if one not in evidence), mean, np.abs(numbers.floats(mean))
    )


def summed(situation: Situation, prospects: Sequence[Prospect], last: Scope = ()) -> Prospect:
    """The sum, with the variables of `last` as its last axes."""
    scope = (*sorted({one for prospect in prospects for one in prospect.scope}.difference(last)), *last)
    shape = shape_of(situation, scope)
    parts = [prospect.over(scope) for prospect in prospects]
    mean = reduce(numbers.add, [part.mean for part in parts] or [numbers.ZERO])
    return Prospect(scope, numbers.spread(mean, shape), sum((part.size for part in parts), np.zeros(shape)))


def merged(situation: Situation, prospects: Iterable[Prospect]) -> list[Prospect]:
    """The same sum, with one prospect for each set of variables."""
    alike: dict[frozenset[int], list[Prospect]] = {}
    for prospect in prospects:
        alike.setdefault(frozenset(prospect.scope), []).append(prospect)
    return [group[0] if len(group) == 1 else summed(situation, group) for group in alike.values()]


def expected(situation: Situation, prospect: Prospect, known: Set[int]) -> Prospect:
    """The prospect as it looks to one who knows these variables, over just those of them that bear on it.

    Where their states cannot occur together, the numbers mean nothing.
    """
    network, evidence = situation.network, situation.evidence
    unknown = [one for one in prospect.scope if one not in known]
    if not unknown:
        return prospect
    members, _ = requisite(network.inputs, network.users, unknown, {*known, *evidence})
    touched = set(prospect.scope).union(*(network.scopes[member] for member in members))
    seen = tuple(sorted(one for one in touched if one in known and one not in evidence))
    axes = (*seen, *unknown)
    shape, kept = shape_of(situation, axes), shape_of(situation, seen)
    if situation.engine == "pgmpy":
        weights = joint(situation, axes)
    else:
        exact = situation.exact if network.space.cells(axes) <= _CHEAP_CELLS else bool(situation.exact)
        weights = solve(network, problem_of(network, members, evidence, axes), evidence, axes, exact)

    def row_sums(cells: Numbers) -> Numbers:
        rows = numbers.spread(cells, shape).moved(lambda part: part.reshape(*kept, -1))
        return numbers.pick(numbers.total(rows, -1), (..., 0))

    whole, values = row_sums(weights), prospect.over(axes)
    whole = numbers.where(numbers.sign(whole) == 0, numbers.ONE, whole)
    mean = numbers.divide(row_sums(numbers.multiply(weights, values.mean)), whole)
    sizes = row_sums(numbers.multiply(weights, wide.of(np.minimum(values.size, 1e300))))
    return Prospect(seen, _shortened(mean, situation.exact), numbers.floats(numbers.divide(sizes, whole)))


def _shortened(mean: Numbers, exact: bool | None) -> Numbers:
    if not isinstance(mean, Rational):
        return mean
    lowest = rational.reduced(mean)
    return lowest if exact or rational.bits(lowest.bottom) <= _CHEAP_BITS else numbers.inexact(lowest)


def negligible(gap: Numbers, size: Array) -> Array:
    """Where a difference between expected utilities is 0, or no more than their rounding."""
    zero = numbers.sign(gap) == 0
    if isinstance(gap, Rational):
        return np.asarray(zero)
    with np.errstate(divide="ignore"):
        return np.asarray(zero | (numbers.logs(gap) <= np.log(numbers.TIE * np.minimum(size, 1e300))))


def best_of(options: Prospect) -> tuple[Prospect, Array]:
    """The most that the last variable can be chosen to give, and which of its states give it."""
    count = options.size.shape[-1]
    rows = options.mean.moved(lambda part: part.reshape(-1, count))
    sizes, every = options.size.reshape(-1, count), np.arange(options.size.size // count)[:, None]
    # A knockout, so that a million options take twenty rounds.
    leaders = np.broadcast_to(np.arange(count), sizes.shape)
    while (left := leaders.shape[1]) > 1:
        first, second = leaders[:, : (left + 1) // 2], leaders[:, left // 2 :]
        ahead = numbers.compare(numbers.pick(rows, (every, first)), numbers.pick(rows, (every, second))) >= 0
        leaders = np.where(ahead, first, second)
    most, size = numbers.pick(rows, (every, leaders)), sizes[every, leaders]
    best = negligible(numbers.subtract(most, rows), np.maximum(sizes, size)).reshape(options.size.shape)
    shape = best.shape[:-1] or (1,)
    return Prospect(
        options.scope[:-1], most.moved(lambda part: part.reshape(shape)), size.reshape(shape)
    ), best

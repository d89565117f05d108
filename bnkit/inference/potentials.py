"""Utility potentials: expected utility as an array over a few variables, and its average over some of them.

They may be negative, so they never enter the engine. It gives the probabilities, and the products are taken here.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence, Set
from functools import reduce
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.engine.contraction import Scope, aligned
from bnkit.errors import TooLarge, listing
from bnkit.inference.compiled import weights
from bnkit.inference.evidence import AppliedEvidence
from bnkit.inference.expectation import values_over
from bnkit.inference.method import FLOATS
from bnkit.inference.posterior import joint
from bnkit.inference.pruning import requisite
from bnkit.model.expression import Expression, variables_in
from bnkit.numeric import numbers, rational
from bnkit.numeric.array import Array, Numbers
from bnkit.numeric.rational import Rational

MOST_CELLS = 2**24
_BYTES_PER_CELL = 100
# Fractions that nobody insisted on are given up past so many cells.
_CHEAP_CELLS = 50_000


class Potential(NamedTuple):
    """`mean` has an axis for each variable of `scope`.

    `size` is what it would be if no gain cancelled a loss, which says how large its rounding errors can be.
    """

    scope: Scope
    mean: Numbers
    size: Array

    def over(self, scope: Scope) -> Potential:
        """The same, with an axis of length 1 for each further variable."""
        if not self.scope:
            return self._replace(scope=scope)
        mean = self.mean.moved(lambda part: aligned(part, self.scope, scope))
        return Potential(scope, mean, aligned(self.size, self.scope, scope))


def shape_of(applied: AppliedEvidence, scope: Sequence[int]) -> tuple[int, ...]:
    """The shape of a table over the scope, if there is room for one."""
    network = applied.network
    cells = network.cardinalities.cells(scope)
    memory = cells * _BYTES_PER_CELL
    if cells > MOST_CELLS or len(scope) > 60 or memory > limits.memory_allowed(memory):
        names = listing(network.variables[one].name for one in scope)
        room = min(MOST_CELLS, limits.memory_allowed(memory) // _BYTES_PER_CELL)
        raise TooLarge(
            f"choosing well takes a table of {limits.count_text(cells)} cells, over {names}; "
            f"there is room for {limits.count_text(room)}",
            fix="Use fewer stages or states, or let each decision know the state that sums up the past.",
        )
    return tuple(network.cardinalities[one] for one in scope) or (1,)


def potential_of(applied: AppliedEvidence, term: Expression) -> Potential:
    """A term's value, with the observed variables in their states."""
    mentioned, evidence = variables_in(term), applied.evidence
    shape = shape_of(applied, mentioned)
    index = tuple(evidence.get(one, slice(None)) for one in mentioned)
    wanted = np.zeros(shape, np.int64)
    wanted[index] = 1
    values = values_over(applied, term, mentioned, Rational(wanted)).broadcast_to(shape)
    mean = values[index]
    return Potential(tuple(one for one in mentioned if one not in evidence), mean, np.abs(mean.floats()))


def summed(applied: AppliedEvidence, potentials: Sequence[Potential], last: Scope = ()) -> Potential:
    """The sum, with the variables of `last` as its last axes."""
    scope = (*sorted({one for potential in potentials for one in potential.scope}.difference(last)), *last)
    shape = shape_of(applied, scope)
    parts = [potential.over(scope) for potential in potentials]
    mean = reduce(operator.add, [part.mean for part in parts] or [numbers.ZERO])
    return Potential(scope, mean.broadcast_to(shape), sum((part.size for part in parts), np.zeros(shape)))


def merged(applied: AppliedEvidence, potentials: Iterable[Potential]) -> list[Potential]:
    """The same sum, with one potential for each set of variables."""
    alike: dict[frozenset[int], list[Potential]] = {}
    for potential in potentials:
        alike.setdefault(frozenset(potential.scope), []).append(potential)
    return [group[0] if len(group) == 1 else summed(applied, group) for group in alike.values()]


def informants(applied: AppliedEvidence, potential: Potential, known: Set[int]) -> Scope:
    """Those of the known variables that bear on the potential."""
    network, evidence = applied.network, applied.evidence
    members, _ = requisite(network.parents, network.children, _unknown(potential, known), {*known, *evidence})
    touched = set(potential.scope).union(*(network.scopes[member] for member in members))
    return tuple(sorted(one for one in touched if one in known and one not in evidence))


def _unknown(potential: Potential, known: Set[int]) -> Scope:
    return tuple(one for one in potential.scope if one not in known)


def expected(applied: AppliedEvidence, potentials: Sequence[Potential], known: Set[int]) -> list[Potential]:
    """The same sum as it looks to one who knows these variables, each part over just those of them that bear on it.

    Where their states cannot occur together, the numbers mean nothing. Potentials on which the same variables bear
    share one run and become one, so the time for a cohort model grows with its cycles and not with their square.
    """
    alike: dict[Scope, list[Potential]] = {}
    for potential in potentials:
        if _unknown(potential, known):
            alike.setdefault(informants(applied, potential, known), []).append(potential)
    found = [potential for potential in potentials if not _unknown(potential, known)]
    for seen, group in alike.items():
        scopes = [_unknown(potential, known) for potential in group]
        found.append(_averaged(applied, group, seen, scopes, _joint_weights(applied, seen, scopes)))
    return found


def _joint_weights(applied: AppliedEvidence, seen: Scope, scopes: Sequence[Scope]) -> list[Numbers]:
    """For each scope and each combination of the states in `seen`, numbers in proportion to its posterior.

    For one combination, those of every scope have the same total.
    """
    method, largest = applied.method, max(math.prod(shape_of(applied, (*seen, *one))) for one in scopes)
    if method.pgmpy:
        return [joint(applied._replace(each=()), (*seen, *scope)) for scope in scopes]
    own = FLOATS if not method.exact and largest > _CHEAP_CELLS else method
    return weights(applied.network, applied.evidence, scopes, own, seen)


def _averaged(
    applied: AppliedEvidence,
    potentials: Sequence[Potential],
    seen: Scope,
    unknown: Sequence[Scope],
    chances: Sequence[Numbers],
) -> Potential:
    """The sum of their means. It is divided by the total weight only once, since that is slow in long fractions."""
    kept = shape_of(applied, seen)

    def row_sums(cells: Numbers, shape: tuple[int, ...]) -> Numbers:
        return cells.broadcast_to(shape).reshape((*kept, -1)).sum(-1)[..., 0]

    whole = row_sums(chances[0], shape_of(applied, (*seen, *unknown[0])))
    rough_whole, size = numbers.inexact(whole), np.zeros(kept)
    total: Numbers = numbers.ZERO
    for potential, scope, own in zip(potentials, unknown, chances, strict=True):
        shape, values = shape_of(applied, (*seen, *scope)), potential.over((*seen, *scope))
        total += row_sums(own * values.mean, shape)
        rows = numbers.inexact(own).broadcast_to(shape).reshape((*kept, -1))
        shares = numbers.share(rows, rough_whole[..., None]).floats().reshape(shape)
        size += (shares * np.minimum(values.size, 1e300)).reshape((*kept, -1)).sum(-1)
    mean = numbers.share(total, whole)
    return Potential(
        seen, applied.method.operand(rational.reduced(mean)) if isinstance(mean, Rational) else mean, size
    )


def negligible(gap: Numbers, size: Array) -> Array:
    """Where a difference between expected utilities is 0, or no more than their rounding."""
    zero = gap.sign() == 0
    if isinstance(gap, Rational):
        return np.asarray(zero)
    with np.errstate(divide="ignore"):
        return np.asarray(zero | (gap.logs() <= np.log(numbers.TIE * np.minimum(size, 1e300))))


def best_of(options: Potential) -> tuple[Potential, Array]:
    """The most that the last variable can be chosen to give, and which of its states give it.

    >>> most, best = best_of(Potential((0,), rational.of([3, 7, 7]), np.array([3.0, 7, 7])))
    >>> most.mean.floats().tolist(), best.tolist()
    ([7.0], [False, True, True])
    """
    count = options.size.shape[-1]
    rows = options.mean.moved(lambda part: part.reshape(-1, count))
    sizes, every = options.size.reshape(-1, count), np.arange(options.size.size // count)[:, None]
    # A knockout, so that a million options take twenty rounds.
    leaders = np.broadcast_to(np.arange(count), sizes.shape)
    while (left := leaders.shape[1]) > 1:
        first, second = leaders[:, : (left + 1) // 2], leaders[:, left // 2 :]
        ahead = rows[every, first] >= rows[every, second]
        leaders = np.where(ahead, first, second)
    most, size = rows[every, leaders], sizes[every, leaders]
    best = negligible(most - rows, np.maximum(sizes, size)).reshape(options.size.shape)
    shape = best.shape[:-1] or (1,)
    return Potential(
        options.scope[:-1], most.moved(lambda part: part.reshape(shape)), size.reshape(shape)
    ), best

"""Bucket trees, and the clusters of small factors in them.

An order of elimination makes a tree of cliques, one for each variable. Most cliques of a real network are so small
that a step's time goes into planning it and calling NumPy. So neighbouring cliques are merged while they stay small,
as they are in a junction tree, and the factors of each cluster are multiplied in one call. See Kask, Dechter,
Larrosa and Dechter, "Unifying tree decompositions for reasoning in graphical models" (2005).

>>> tree = bucket_tree([2, 2, 1000], [(0,), (0, 1), (1, 2)], order=[0, 1, 2])
>>> tree.cliques[:3], clusters(tree)
([{0, 1}, {1, 2}, {2}], [[0, 1], [2]])
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from math import inf, prod
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from bnkit.engine.contraction import MULTIPLICATIONS_PER_CELL, Scope, einsum
from bnkit.engine.execute import OPEN, Observed
from bnkit.engine.factor import SAFE, Factor
from bnkit.numeric.array import Array

# A cluster has no more cells, factors or variables than this.
CELLS = 1024
_FACTORS = 20
_VARIABLES = 20


class BucketTree(NamedTuple):
    """Node `i` is where `order[i]` is eliminated, and one more node is the root of them all.

    Each node has the factors that go in there (`buckets`), its clique, the clique's cells, and its parent.
    `duration` is roughly that of a plan in this order, found in a third of the time that the plan would take.
    """

    sizes: Sequence[int]
    scopes: Sequence[Scope]
    order: Sequence[int]
    buckets: list[list[int]]
    cliques: list[set[int]]
    cells: list[int]
    parents: list[int]
    duration: int


def bucket_tree(
    sizes: Sequence[int], scopes: Sequence[Scope], order: Sequence[int], budget: float = inf
) -> BucketTree | None:
    """For an order of all the scopes' variables. None if its duration would pass the budget."""
    root, rank_of, size = len(order), dict(zip(order, count())).__getitem__, sizes.__getitem__
    buckets: list[list[int]] = [[] for _ in range(root + 1)]
    cliques: list[set[int]] = [set() for _ in buckets]
    for slot, scope in enumerate(scopes):
        node = min(map(rank_of, scope)) if scope else root
        buckets[node].append(slot)
        cliques[node].update(scope)
    all_cells, parents, duration, messages = [], [], 0, [0] * len(buckets)
    for variable, bucket, clique, arrived in zip(order, buckets, cliques, messages):  # noqa: B905 (not the root)
        cells, separator = prod(map(size, clique)), clique - {variable}
        parent = min(map(rank_of, separator)) if separator else root
        cliques[parent] |= separator
        all_cells.append(cells)
        parents.append(parent)
        messages[parent] += 1
        duration += MULTIPLICATIONS_PER_CELL * cells // sizes[variable]
        # A message that arrives alone is never written: the step that makes it sums this variable out too.
        duration += -MULTIPLICATIONS_PER_CELL * cells if arrived == 1 and not bucket else cells
        if cells > budget:
            return None
    if duration > budget:
        return None
    return BucketTree(sizes, scopes, order, buckets, cliques, all_cells, parents, duration)


# Some factors, the variables of the cliques that they are in, and how many times larger those make a parent's clique.
_Cluster = tuple[list[int], set[int], int]


def clusters(tree: BucketTree) -> list[list[int]]:
    """The factors in groups whose products are small, and make no large clique larger."""
    sizes, scopes, finished = tree.sizes, tree.scopes, []
    below: list[list[_Cluster]] = [[] for _ in tree.buckets]
    nodes = zip(tree.order, tree.buckets, tree.cliques, tree.cells, tree.parents, below)  # noqa: B905
    for variable, slots, variables, cells, parent, children in nodes:
        growth, left_out = sizes[variable], []
        if cells > CELLS or len(slots) > _FACTORS or len(variables) > _VARIABLES:
            slots, left_out = [], [*children, *[([slot], set(scopes[slot]), 1) for slot in slots]]
        else:
            for child in children:
                theirs, others, times = child
                both = variables | others
                if (
                    cells * times <= CELLS
                    and len(slots) + len(theirs) <= _FACTORS
                    and len(both) <= _VARIABLES
                ):
                    slots, variables, cells, growth = slots + theirs, both, cells * times, growth * times
                else:
                    left_out.append(child)
        if left_out:
            finished += _packed(sizes, left_out)
        if slots:
            below[parent].append((slots, variables, growth))
    return finished + _packed(sizes, [*below[-1], *[([slot], set(), 1) for slot in tree.buckets[-1]]])


def is_one_cluster(sizes: Sequence[int], variables: Collection[int], factors: int) -> bool:
    """Whether so many factors over these variables are small enough to need no order and no tree."""
    return (
        factors <= _FACTORS
        and len(variables) <= _VARIABLES
        and prod(map(sizes.__getitem__, variables)) <= CELLS
    )


def _packed(sizes: Sequence[int], siblings: Sequence[_Cluster]) -> list[list[int]]:
    """Clusters that do not fit in with their parent may still fit together."""
    groups: list[list[int]] = []
    variables: set[int] = set()
    for slots, others, _ in siblings:
        variables = variables | others
        if groups and is_one_cluster(sizes, variables, len(groups[-1]) + len(slots)):
            groups[-1] = groups[-1] + slots
        else:
            groups.append(slots)
            variables = others
    return groups


def multiplied(
    parts: Iterable[tuple[Factor, Scope]], evidence: Observed, keep: Scope | None = None
) -> tuple[Array, Scope] | None:
    """In floats and with its axes, the product of a cluster's factors, which come with theirs.

    The observed variables are fixed, and if some are named to `keep` the others are summed out. None if a cell
    could underflow.
    """
    letters: dict[int, str] = {}
    subscripts, arrays, least = "", [], 1.0
    for factor, axes in parts:
        observed = False
        for variable in axes:
            if variable in letters:
                subscripts += letters[variable]
            elif variable in evidence:
                observed = True
            else:
                letters[variable] = letter = ascii_letters[len(letters)]
                subscripts += letter
        subscripts += ","
        arrays.append(factor.floats[tuple(map(evidence.get, axes, OPEN))] if observed else factor.floats)
        least *= factor.least
    if least < SAFE:
        return None
    scope = tuple(letters) if keep is None else keep
    result = "".join(map(letters.__getitem__, scope))
    return np.asarray(einsum(f"{subscripts[:-1]}->{result}", *arrays), order="C"), scope

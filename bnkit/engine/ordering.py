"""Heuristics for the order in which to eliminate variables.

Eliminating a variable links all its neighbours in the interaction graph, and makes a factor over them. The most
neighbours that any variable has at its turn is the order's induced width, and the least width of any order is
the graph's treewidth. Cost is exponential in the width. The best order is NP-hard to find, so these are greedy,
and the later ones are then improved by `annealing`.
See Koller and Friedman, *Probabilistic Graphical Models* (2009), section 9.4.3.

>>> min_weight([(0, 1), (1, 2), (2, 3)], [2, 2, 2, 2], [[1, 0, 2]])
[0, 1, 2]
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf, prod
from random import Random

from bnkit.engine.contraction import Scope

Graph = dict[int, set[int]]
# A variable with more neighbours than this cannot be eliminated yet, so its score need not be exact.
_CROWD = 64
_FIRST_MOVES = 40
# Annealing takes memory that is quadratic in the number of variables.
_MOST_ANNEALED = 4000


def candidates(
    scopes: Sequence[Scope], sizes: Sequence[int], phases: Sequence[Sequence[int]]
) -> Iterator[list[int]]:
    """Orders without end, the cheapest to find first. In each, one phase is eliminated before the next."""
    yield min_weight(scopes, sizes, phases)
    yield sweep(scopes, phases)
    yield min_fill(scopes, sizes, phases, 0)
    yield min_fill(scopes, sizes, phases, 1)
    for seed in count(1):
        yield improved(scopes, sizes, phases, min_fill(scopes, sizes, phases, seed), moves_at(seed), seed)


def moves_at(restart: int) -> int:
    """How many moves of annealing each factor gets, at the first restart of min-fill, the second and so on."""
    return int(_FIRST_MOVES * 2 ** (restart - 1))


def improved(
    scopes: Sequence[Scope],
    sizes: Sequence[int],
    phases: Sequence[Collection[int]],
    order: Sequence[int],
    moves: int,
    seed: int = 0,
    room: float = inf,
) -> list[int]:
    """The order with each phase annealed, by so many moves for each factor."""
    from bnkit.engine.annealing import annealed

    better: list[int] = []
    for phase in phases:
        own = order[len(better) : len(better) + len(phase)]
        # A greedy order leaves what is costly until last.
        start = max(len(own) - _MOST_ANNEALED, 0)
        better += own[:start]
        left = _left_after(scopes, better)
        better += annealed(left, sizes, own[start:], moves * len(left), seed, room) if own else ()
    return better


def _left_after(scopes: Sequence[Scope], order: Sequence[int]) -> Sequence[Scope]:
    """The scopes of the factors that remain once these variables are eliminated."""
    rank = {variable: position for position, variable in enumerate(order)}
    buckets: list[list[Scope]] = [[] for _ in range(len(order) + 1)]

    def place(scope: Scope) -> None:
        buckets[min((rank[one] for one in scope if one in rank), default=len(order))].append(scope)

    for scope in scopes:
        place(scope)
    for variable, bucket in zip(order, buckets, strict=False):
        place(tuple({one for scope in bucket for one in scope} - {variable}))
    return buckets[-1]


def interaction_graph(scopes: Sequence[Scope]) -> Graph:
    """Each variable's neighbours: those that share a factor with it."""
    graph: Graph = {}
    for scope in scopes:
        for variable in scope:
            if variable in graph:
                graph[variable].update(scope)
            else:
                graph[variable] = set(scope)
    for variable, neighbours in graph.items():
        neighbours.discard(variable)
    return graph


def min_weight(scopes: Sequence[Scope], sizes: Sequence[int], phases: Sequence[Sequence[int]]) -> list[int]:
    """Always eliminate the variable that leaves the smallest table."""
    graph, size = interaction_graph(scopes), sizes.__getitem__

    def weight(neighbours: set[int]) -> float:
        return prod(map(size, neighbours)) if len(neighbours) <= _CROWD else inf

    def eliminate(variable: int) -> set[int]:
        neighbours = graph.pop(variable)
        for one in neighbours:
            known = graph[one]
            known.remove(variable)
            fresh = neighbours - known
            fresh.remove(one)
            known |= fresh
            if len(known) > _CROWD or weights[one] == inf:
                weights[one] = weight(known)
            elif fresh:
                weights[one] = weights[one] // sizes[variable] * prod(map(size, fresh))
            else:
                weights[one] //= sizes[variable]
        return neighbours

    weights = {variable: weight(neighbours) for variable, neighbours in graph.items()}
    return _greedy(graph, phases, weights, eliminate)


def sweep(scopes: Sequence[Scope], phases: Sequence[Sequence[int]]) -> list[int]:
    """One front that crosses the graph from end to end. Greedy orders open many, which is costly in a grid."""
    graph = interaction_graph(scopes)

    def outwards(start: int) -> list[int]:
        found, seen = [start], {start}
        for variable in found:
            fresh = sorted(graph[variable] - seen, key=lambda one: len(graph[one] - seen))
            found += fresh
            seen.update(fresh)
        return found

    kept = set(graph).difference(*phases)
    rank: dict[int, int] = {}
    for variable in graph:
        if variable not in rank:
            crossing = outwards(outwards(variable)[-1])
            # A variable that is kept has to be carried from where the front meets it to the end.
            if kept.intersection(crossing[: len(crossing) // 2]):
                crossing = outwards(crossing[-1])
            rank.update(zip(crossing, count(), strict=False))
    # A variable whose neighbours all share one table with it costs nothing, and would only widen the front.
    tables = Counter(variable for scope in scopes for variable in scope)
    return [one for phase in phases for one in sorted(phase, key=lambda one: (tables[one] > 1, rank[one]))]


def min_fill(
    scopes: Sequence[Scope], sizes: Sequence[int], phases: Sequence[Sequence[int]], seed: int
) -> list[int]:
    """Always eliminate the variable that adds the fewest new links. Seeds vary the measure and the ties.

    With an even seed, a link counts for the product of the numbers of states at its ends.
    """
    graph, size, random = interaction_graph(scopes), sizes.__getitem__, Random(seed)
    noise = {variable: 1 + random.random() * min(seed // 2, 1) / 6 for variable in graph}
    by_states = seed % 2 == 0 and len(set(map(size, graph))) > 1
    fill = _Fill(graph, {variable: size(variable) if by_states else 1 for variable in graph})

    def score(variable: int) -> float:
        neighbours = graph[variable]
        if len(neighbours) > _CROWD:
            return inf
        return (2 * fill.missing[variable] + 1 - 1 / (1 + sum(map(size, neighbours)))) * noise[variable]

    def eliminate(variable: int) -> set[int]:
        changed = fill.eliminate(variable)
        scores.update(zip(changed, map(score, changed), strict=True))
        return changed

    scores = {variable: score(variable) for variable in graph}
    return _greedy(graph, phases, scores, eliminate)


class _Fill:
    """For each variable, the weight of its neighbours (`around`) and of the links that they lack (`missing`).

    Both are kept up to date link by link, which is several times quicker than counting again.
    """

    def __init__(self, graph: Graph, weights: dict[int, int]) -> None:
        self.graph, self.weights = graph, weights
        self.around = {variable: self.weigh(neighbours) for variable, neighbours in graph.items()}
        self.missing = {}
        for variable, neighbours in graph.items():
            ends = 0
            for one in neighbours:
                ends += weights[one] * (
                    self.around[variable] - weights[one] - self.weigh(neighbours & graph[one])
                )
            self.missing[variable] = ends // 2

    def weigh(self, variables: set[int]) -> int:
        return sum(map(self.weights.__getitem__, variables))

    def eliminate(self, variable: int) -> set[int]:
        """Link the variable's neighbours to each other, and return those whose counts have changed."""
        graph, weights, around, missing = self.graph, self.weights, self.around, self.missing
        neighbours = graph[variable]
        changed = set(neighbours)
        for one in neighbours if missing[variable] else ():
            for other in neighbours - graph[one]:
                if other > one:
                    changed |= self.link(one, other)
        for one in neighbours:
            graph[one].remove(variable)
            around[one] -= weights[variable]
            missing[one] -= weights[variable] * (around[one] + weights[one] - around[variable])
        del graph[variable]
        changed.discard(variable)
        return changed

    def link(self, one: int, other: int) -> set[int]:
        graph, weights, around, missing = self.graph, self.weights, self.around, self.missing
        common, link, shared = graph[one] & graph[other], weights[one] * weights[other], 0
        for third in common:
            missing[third] -= link
            shared += weights[third]
        for near, far in ((one, other), (other, one)):
            missing[near] += weights[far] * (around[near] - shared)
            around[near] += weights[far]
            graph[near].add(far)
        return common


def _greedy(
    graph: Graph,
    phases: Sequence[Sequence[int]],
    scores: Mapping[int, float],
    eliminate: Callable[[int], Iterable[int]],
) -> list[int]:
    """`eliminate` takes a variable out of the graph, and returns those whose scores it has changed."""
    order: list[int] = []
    for phase in phases:
        waiting = set(phase)
        heap = [(scores[variable], variable) for variable in phase]
        heapify(heap)
        while waiting:
            score, variable = heappop(heap)
            if variable not in waiting or scores[variable] != score:
                continue
            if score == inf and len(graph[variable]) > _CROWD * 2:
                # No order can save this problem; finish at once so that it is refused at once.
                placed = set(order)
                return order + [one for group in phases for one in group if one not in placed]
            waiting.remove(variable)
            order.append(variable)
            for other in eliminate(variable):
                if other in waiting:
                    heappush(heap, (scores[other], other))
    return order

"""A plan is a flat list of pairwise steps over numbered slots, made without looking at any number.

The first slots are the input tables, the next holds the number 1, and each step fills one more.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from bnkit.engine import ordering
from bnkit.engine.join import Join, Scope, Space

Step = tuple[int, int, Join]

# What each way of ordering costs for one table, in the multiplications that would take as long.
_GREEDY_EFFORT = 8_000
_SWEEP_EFFORT = 15_000
_FILL_EFFORT = 100_000
_MOST_RESTARTS = 24
_PATIENCE = 4
_HOPELESS = 1e14
_KEPT = 2**40
_CROWD = 16


class Plan(NamedTuple):
    """`scopes` has an entry for every slot. `cost` counts multiplications."""

    space: Space
    inputs: int
    scopes: list[Scope]
    steps: list[Step]
    outputs: tuple[int, ...]
    cost: int

    def releases(self) -> list[Scope]:
        """For each step, the slots that nothing needs after it."""
        needed = set(self.outputs)
        released: list[Scope] = []
        for left, right, _ in reversed(self.steps):
            if left in needed:
                released.append(() if right in needed else (right,))
            else:
                released.append((left,) if right in needed else (left, right))
            needed.add(left)
            needed.add(right)
        return released[::-1]

    def peak_cells(self) -> int:
        """The most cells held at once, besides the inputs themselves."""
        sizes = list(map(self.space.size, self.scopes))
        held = peak = 0
        for (left, right, join), released in zip(self.steps, self.releases(), strict=True):
            held += join.size
            # A step may have to copy its operands into the order that it needs.
            peak = max(peak, held + sizes[left] + sizes[right])
            held -= sum([sizes[slot] for slot in released if slot > self.inputs])
        return peak

    def order(self) -> list[int]:
        return [variable for _, _, join in self.steps for variable in join.dropped]

    def largest_table(self) -> int:
        return max(map(self.space.cells, self.scopes))


def eliminate(
    space: Space,
    scopes: Sequence[Scope],
    keep: Collection[int] = (),
    *,
    maximise: Collection[int] = (),
    guess: Sequence[int] | None = None,
    uses: float = 1,
) -> Plan:
    """Plan the product of the tables, with every variable but `keep` summed out, or else maximised last.

    `guess` is an order that came for free, with any maximised variables last. Better orders are sought for as long as
    the search costs less than running the best plan so far `uses` times; with 0 uses, any guess will do.
    """
    effort = (len(scopes) + 2) / uses if uses else math.inf
    if guess is not None:
        guessed = schedule(space, scopes, guess, keep, maximise, _GREEDY_EFFORT * effort)
        if guessed:
            return guessed
    orders = orders_for(space, scopes, keep, maximise)
    best = schedule(space, scopes, next(orders), keep, maximise)
    assert best
    # The second order is a sweep, which is cheap to find; the others are restarts of min-fill.
    patience = _PATIENCE
    for restarts in range(math.ceil(_MOST_RESTARTS * min(uses, 1))):
        spent = effort * (_FILL_EFFORT * restarts or _SWEEP_EFFORT)
        if best.cost < spent or patience <= 0 or (best.cost > _HOPELESS and restarts > 1):
            break
        other = schedule(space, scopes, next(orders), keep, maximise, best.cost * 30)
        # An order that is far worse, or no different, suggests that more of them will not help.
        if other is None or abs(other.cost - best.cost) * 50 < best.cost:
            patience -= 1
        elif other.cost < best.cost:
            patience = _PATIENCE
        best = other if other and other.cost < best.cost else best
    return best


def orders_for(
    space: Space, scopes: Sequence[Scope], keep: Collection[int], maximise: Collection[int] = ()
) -> Iterator[list[int]]:
    present = dict.fromkeys([variable for scope in scopes for variable in scope if variable not in keep])
    summed, maximised = (
        [one for one in present if one not in maximise],
        [one for one in present if one in maximise],
    )
    return ordering.candidates(scopes, space.sizes, (summed, maximised))


def schedule(
    space: Space,
    inputs: Sequence[Scope],
    order: Sequence[int],
    keep: Collection[int],
    maximise: Collection[int],
    budget: float = math.inf,
) -> Plan | None:
    """Bucket elimination in the given order, or None if it would pass the budget."""
    unit, last = len(inputs), len(order)
    scopes, cost = [*inputs, ()], 0
    steps: list[Step] = []
    rank = dict(zip(order, range(last), strict=True))
    # How many waiting tables hold each variable. It is eliminated in the step that joins its last two.
    holders = dict.fromkeys(order, 0)
    for variable in keep:
        rank[variable], holders[variable] = last, _KEPT
    held_back = [variable for variable in order if variable in maximise] if maximise else []
    for variable in held_back:
        holders[variable] = _KEPT
    buckets: list[list[int]] = [[] for _ in range(last + 1)]
    for slot, scope in enumerate(inputs):
        first = last
        for variable in scope:
            holders[variable] += 1
            if rank[variable] < first:
                first = rank[variable]
        buckets[first].append(slot)
    join_of, rank_of, first_maximised, number = space.join, rank.__getitem__, last - len(held_back), 0

    def merge(left: int, right: int) -> int:
        nonlocal cost
        scope, other = scopes[left], scopes[right]
        dropped = tuple([variable for variable in scope if holders[variable] == 1]) if right == unit else ()
        for variable in other:
            if variable in scope:
                holders[variable] -= 1
                if holders[variable] == 1:
                    dropped += (variable,)
        join = join_of(scope, other, dropped)
        steps.append(
            (left, right, Join(*join[:-1], True) if held_back and number >= first_maximised else join)
        )
        scopes.append(join.scope)
        cost += join.cost
        return len(scopes) - 1

    result = unit
    for number, bucket in enumerate(buckets):
        if number == first_maximised:
            for variable in held_back:
                holders[variable] -= _KEPT
        if not bucket:
            result = unit
            continue
        if len(bucket) == 2:
            result = merge(*bucket)
        elif len(bucket) == 1:
            result = merge(bucket[0], unit) if number < last else bucket[0]
        else:
            result = reduce(merge, _smallest_first(space, scopes, bucket, merge))
        if cost > budget:
            return None
        if number < last:
            scope = scopes[result]
            buckets[min(map(rank_of, scope)) if scope else last].append(result)
    return Plan(space, unit, scopes, steps, (result,), cost)


def _smallest_first(
    space: Space, scopes: Sequence[Scope], bucket: list[int], merge: Callable[[int, int], int]
) -> list[int]:
    """A crowd of tables over one scope is first paired off in rounds, so that rounding errors do not pile up."""
    if len(bucket) > _CROWD:
        alike: dict[Scope, deque[int]] = {}
        for slot in bucket:
            alike.setdefault(scopes[slot], deque()).append(slot)
        for queue in alike.values():
            while len(queue) > 1:
                queue.append(merge(queue.popleft(), queue.popleft()))
        bucket = [queue[0] for queue in alike.values()]
    return sorted(bucket, key=lambda slot: space.size(scopes[slot]))

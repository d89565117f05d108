"""Plans for many marginals at once. Their outputs are the evidence's probability, then each marginal."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bnkit.engine.reverse import with_marginals
from bnkit.inference.orders import in_known_order
from bnkit.inference.problem import Problem, problem_of
from bnkit.model.network import Network, reachable

# What planning and running one more table costs, in the multiplications that would take as long.
TABLE_OVERHEAD = 15_000
# A plan that is only compared with others gets the quick orders alone.
_COMPARING = 0.04


class Group(NamedTuple):
    variables: Sequence[int]
    problem: Problem


def marginal_problems(network: Network, wanted: Sequence[int], observed: Collection[int]) -> list[Group]:
    """A marginal needs only its variable's ancestors and the evidence's. Unobserved children tie their parents
    together for nothing, so where one plan for everything is dear, several smaller ones may be cheaper."""
    above = reachable(network.inputs, observed)
    below = reachable(network.inputs, wanted) - above
    ends = [variable for variable in sorted(below) if below.isdisjoint(network.users[variable])]

    def planned(some: Sequence[int], uses: float) -> Problem:
        members = reachable(network.inputs, some) | above
        order = in_known_order(network, members.difference(observed))
        if order is None:
            return problem_of(network, sorted(members), observed, uses=uses)
        known = problem_of(network, sorted(members), observed, guess=order, uses=0)
        if known.plan.cost < 3 * TABLE_OVERHEAD * len(members):
            return known
        return min(known, problem_of(network, known.members, observed, uses=uses), key=price)

    def price(problem: Problem) -> int:
        return problem.plan.cost + TABLE_OVERHEAD * len(problem.members)

    def split(some: Sequence[int], whole: Problem) -> list[Problem]:
        if len(some) < 2 or whole.plan.cost < 3 * TABLE_OVERHEAD * len(whole.members):
            return [whole]
        halves = [
            (half, planned(half, _COMPARING)) for half in (some[: len(some) // 2], some[len(some) // 2 :])
        ]
        if min(price(problem) for _, problem in halves) > 0.7 * price(whole):
            return [whole]
        parts = [part for half, problem in halves for part in split(half, problem)]
        return min([whole], parts, key=lambda problems: sum(map(price, problems)))

    groups, left = [], dict.fromkeys(wanted)
    for problem in sorted(split(ends, planned(ends, _COMPARING)), key=price):
        if problem.plan.cost > 10 * TABLE_OVERHEAD * len(problem.members):
            problem = min(problem, planned(problem.members, 3), key=price)
        own = [member for member in problem.members if left.pop(member, False) is None]
        groups.append(Group(own, problem._replace(plan=with_marginals(problem.plan, own))))
    return groups

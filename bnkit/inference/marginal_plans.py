"""Plans for many marginals at once. Their outputs are the evidence's probability, then each marginal."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.rational import Rational
from bnkit.engine.reverse import with_marginals
from bnkit.engine.table import Table
from bnkit.inference.problem import Observed, Problem, problem_of
from bnkit.model.network import Network, reachable

# What planning and running one more table costs, in the multiplications that would take as long.
_TABLE_OVERHEAD = 15_000
# A network that is asked twice will be asked again, so its standing plan is worth this much more search.
_STANDING_USES = 30


class Group(NamedTuple):
    variables: Sequence[int]
    problem: Problem


def marginal_problems(
    network: Network, wanted: Sequence[int], observed: Collection[int], guess: Sequence[int] | None = None
) -> list[Group]:
    """A marginal needs only its variable's ancestors and the evidence's. Unobserved children tie their parents
    together for nothing, so where one plan for everything is dear, several smaller ones may be cheaper."""
    above = reachable(network.inputs, observed)
    below = reachable(network.inputs, wanted) - above
    ends = [variable for variable in sorted(below) if below.isdisjoint(network.users[variable])]

    def planned(some: Sequence[int], uses: float) -> Problem:
        members = reachable(network.inputs, some) | above
        order = guess and [variable for variable in guess if variable in members and variable not in observed]
        return problem_of(network, sorted(members), observed, guess=order, uses=uses)

    def price(problem: Problem) -> int:
        return problem.plan.cost + _TABLE_OVERHEAD * len(problem.members)

    def split(some: Sequence[int], whole: Problem) -> list[Problem]:
        if len(some) < 2 or whole.plan.cost < 3 * _TABLE_OVERHEAD * len(whole.members):
            return [whole]
        halves = [(half, planned(half, 0.1)) for half in (some[: len(some) // 2], some[len(some) // 2 :])]
        if min(price(problem) for _, problem in halves) > 0.7 * price(whole):
            return [whole]
        parts = [part for half, problem in halves for part in split(half, problem)]
        return min([whole], parts, key=lambda problems: sum(map(price, problems)))

    groups, left = [], dict.fromkeys(wanted)
    for problem in sorted(split(ends, planned(ends, 0.3)), key=price):
        if problem.plan.cost > 10 * _TABLE_OVERHEAD * len(problem.members):
            problem = min(problem, planned(problem.members, 3), key=price)
        own = [member for member in problem.members if left.pop(member, False) is None]
        groups.append(Group(own, problem._replace(plan=with_marginals(problem.plan, own))))
    return groups


def groups_for(network: Network, wanted: Sequence[int], evidence: Observed) -> list[Group]:
    """As `marginal_problems`, but a network that is asked again and again keeps one plan for any evidence.

    That plan has every variable in it, and a finding enters as zeros in the variable's own table.
    """
    lasting = network.lasting
    if "standing" not in lasting and lasting.get("asked") and len(wanted) == len(network.index):
        whole = problem_of(network, range(len(network.variables)), (), uses=_STANDING_USES)
        cheap = whole.plan.cost < _TABLE_OVERHEAD * len(whole.members)
        order = [variable for _, _, join in whole.plan.steps for variable in join.dropped]
        everything = list(network.index.values())
        lasting["standing"] = cheap and whole._replace(plan=with_marginals(whole.plan, everything)), order
    lasting["asked"] = True
    standing, order = lasting.get("standing", (None, None))
    if not standing or len(wanted) < len(network.index):
        return marginal_problems(network, [one for one in wanted if one not in evidence], evidence, order)
    tables = list(standing.tables)
    for variable, state in evidence.items():
        tables[variable] = _masked(tables[variable], state)
    return [Group(range(len(wanted)), standing._replace(tables=tables))]


def _masked(table: Table, state: int) -> Table:
    floats = np.zeros(table.shape)
    floats[..., state] = table.floats[..., state]
    masked = Table(floats, partial(_masked_numbers, table, state), exact=table.exact, lossy=table.lossy)
    masked.least = table.least
    return masked


def _masked_numbers(table: Table, state: int) -> numbers.Numbers:
    return numbers.multiply(table.numbers, Rational((np.arange(table.shape[-1]) == state).astype(np.int64)))

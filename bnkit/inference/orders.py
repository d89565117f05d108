"""One order of elimination for a whole network.

It serves any part of the network with no search, and makes the same joins come up question after question.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from bnkit.engine.plan import Plan
from bnkit.inference.problem import problem_of
from bnkit.model.network import Network


def whole_plan(network: Network, uses: float) -> Plan:
    """The plan that sums out every variable. The network keeps its order."""
    plan = problem_of(network, range(len(network.variables)), (), uses=uses).plan
    network.lasting["ranks"] = np.argsort(plan.order()).tolist()
    return plan


def in_known_order(network: Network, variables: Iterable[int]) -> list[int] | None:
    ranks = network.lasting.get("ranks")
    return ranks and sorted(variables, key=ranks.__getitem__)


def known_order(network: Network, variables: Collection[int]) -> list[int] | None:
    """As `in_known_order`, but the order is found once so much has been planned without it that it should pay."""
    if "ranks" not in network.lasting:
        before = network.lasting.get("planned", 0)
        network.lasting["planned"] = before + len(variables)
        if before and 10 * (before + len(variables)) >= len(network.variables):
            whole_plan(network, uses=0.3)
    return in_known_order(network, variables)


def inherit_plans(network: Network, larger: Network) -> None:
    """Let a network with a few more variables use this one's order, and the joins met by others of its shape."""
    count = len(network.variables)
    sizes = tuple(len(variable.states) for variable in larger.variables[count:])
    vars(larger)["space"] = network.memo.get(("space", *sizes), lambda: larger.space)
    if "ranks" in network.lasting:
        larger.lasting["ranks"] = [*network.lasting["ranks"], *range(count, count + len(sizes))]

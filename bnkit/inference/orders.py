"""One order of elimination for a whole network.

It serves any part of the network with no search, and makes the same joins come up question after question.
"""

from __future__ import annotations

from collections.abc import Iterable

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


def count_planning(network: Network, tables: int) -> None:
    """Find the order once so many tables have been planned without it that it is likely to pay."""
    before = network.lasting.get("planned", 0)
    network.lasting["planned"] = before + tables
    if before and 10 * (before + tables) >= len(network.variables):
        whole_plan(network, uses=0.3)

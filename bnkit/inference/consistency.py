"""Whether evidence is possible at all, and what it leaves certain.

Pruning would hide a conflict that lies away from the targets, so the rest of the network is checked apart. Only
tables with zeros can conflict, which makes this a problem of constraint satisfaction. One witness, an assignment
that no table forbids, settles it. A greedy search nearly always finds one, and otherwise a sum decides.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import numpy as np

from bnkit.engine import cutset
from bnkit.engine.deterministic import is_sparse
from bnkit.engine.execute import OPEN, Observed, Problem
from bnkit.engine.search import PLAIN_ORDERS
from bnkit.inference.problem import known_order, problem_of
from bnkit.inference.simplify import simplified
from bnkit.model.network import Network
from bnkit.numeric.array import Array

# The search for a witness gives up at a table with more cells than this.
_LARGEST_TABLE = 2**21
# Getting ready to look for witnesses costs about as much as two sums.
_SHARE_OF_A_SUM = 1 / 2


def is_possible(
    network: Network, evidence: Observed, covered: Collection[int] = (), check: Problem | None = None
) -> bool:
    """Whether the evidence has a probability above 0.

    Tables in `covered` are taken on trust: the caller multiplies them out itself. `check` is the sum over the
    other tables that could conflict, if the caller has one ready.

    >>> is_possible(bnkit.load("taxi"), {0: 0, 1: 1})
    True
    """
    tables = network.tables
    doubtful = [variable for variable in evidence if tables[variable].has_zero and variable not in covered]
    if not doubtful:
        return True
    explanations = network.cached_once_paid(_Explanations, _SHARE_OF_A_SUM)
    if explanations is not None and _has_witness(network, evidence, doubtful, explanations):
        return True
    if check is None:
        members = could_conflict(network, evidence, covered)
        free = {variable for member in members for variable in network.scopes[member]} - evidence.keys()
        guess, members = known_order(network, free), sorted(members)
        check = problem_of(network, members, evidence, guess=guess, most_orders=PLAIN_ORDERS)
        if check.is_costly():
            if simple := simplified(network, evidence, ()):
                return is_possible(simple.network, simple.evidence)
            check = problem_of(network, members, evidence, guess=check.plan.order())
    return bool(cutset.run(check, evidence).numbers().sign().any())


def could_conflict(network: Network, observed: Collection[int], covered: Iterable[int] = ()) -> list[int]:
    """The variables, besides those covered, whose tables could make the evidence impossible.

    A table with no zero allows everything, so it and whatever matters only through it can be left out.
    """
    tables, parents = network.tables, network.parents
    seen = {*covered}
    found = [variable for variable in observed if variable not in seen and tables[variable].has_zero]
    seen.update(observed)
    for variable in found:
        for parent in parents[variable]:
            if parent not in seen:
                seen.add(parent)
                if tables[parent].has_zero:
                    found.append(parent)
    return found


def propagated(network: Network, evidence: Observed) -> Observed:
    """Also observe the auxiliary variables that the evidence leaves one state for: unit propagation.

    A symptom that is absent fixes every link of its gate, which unties its causes from each other.
    """
    variables = network.variables
    if len(network.index) == len(variables):
        return evidence
    axis = network.axis.variable if network.axis else None
    implied, waiting = dict(evidence), list(evidence)
    for child in waiting:
        for position, parent in enumerate(variables[child].parents):
            if variables[parent].auxiliary and parent not in implied and parent != axis:
                cells = variables[child].table.allowing(implied[child])
                states = np.flatnonzero(cells.swapaxes(0, position).reshape(cells.shape[position], -1).any(1))
                if len(states) == 1:
                    implied[parent] = int(states[0])
                    waiting.append(parent)
    return implied


class _Explanations(dict[int, Array]):
    """For a variable, its table with each cell above 0 replaced by the prior chance of that row.

    The priors are as if each variable's parents were independent. They only order the guesses.
    """

    def __init__(self, network: Network) -> None:
        self.tables, self.parents = network.tables, network.parents
        self.priors: dict[int, Array] = {}

    def __missing__(self, variable: int) -> Array:
        waiting = [variable]
        while variable not in self:
            unknown = [parent for parent in self.parents[waiting[-1]] if parent not in self]
            if unknown:
                waiting += unknown
            elif (ready := waiting.pop()) not in self:
                self.add(ready)
        return self[variable]

    def add(self, variable: int) -> None:
        table, priors, rows = self.tables[variable], self.priors, None
        if math.prod(table.shape) > _LARGEST_TABLE or is_sparse(table):
            priors[variable], self[variable] = np.ones(table.shape[-1]), np.broadcast_to(0.0, table.shape)
            return
        for parent in self.parents[variable]:
            rows = priors[parent] if rows is None else rows[..., None] * priors[parent]
        if rows is None:
            priors[variable] = self[variable] = table.floats
        else:
            priors[variable] = rows.ravel().dot(table.floats.reshape(rows.size, -1))
            self[variable] = rows[..., None] * np.ceil(table.floats)


def _has_witness(network: Network, evidence: Observed, waiting: list[int], known: _Explanations) -> bool:
    """Try to explain each waiting variable by some states of its parents, and those in turn, never going back.

    Success proves the evidence possible, at a tenth of the cost of a sum. Failing proves nothing.
    """
    tables, scopes, sizes, states = network.tables, network.scopes, network.cardinalities, dict(evidence)
    for variable in waiting:
        cells = known[variable][(*map(states.get, scopes[variable], OPEN), ...)]
        best = int(cells.argmax())
        if not cells.item(best):
            return False
        # If any states of the parents will do, none need be chosen.
        if cells.item(cells.argmin()):
            continue
        for parent in reversed(scopes[variable]):
            if parent not in states:
                best, states[parent] = divmod(best, sizes[parent])
                if tables[parent].has_zero:
                    waiting.append(parent)
    return True

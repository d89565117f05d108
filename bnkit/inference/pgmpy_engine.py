"""Answers from pgmpy's `VariableElimination`, never NaN and never wrong.

pgmpy neither notices underflow nor counts the cost before it allocates. So the question is first planned and
answered by bnkit's engine, and pgmpy's answer is given only where it can be had and is sound.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnkit import limits
from bnkit.engine import numbers, ordering, wide
from bnkit.engine.join import aligned
from bnkit.engine.numbers import Numbers
from bnkit.errors import BeyondPgmpy
from bnkit.formats.pgmpy_model import Node, model_of, node_of, quietly
from bnkit.inference.problem import Observed
from bnkit.inference.pruning import requisite
from bnkit.inference.weights import with_observed_axes
from bnkit.model.network import Network

_MOST_TABLES = 5_000
_FIX = "Leave out --engine pgmpy."


def pgmpy_joint(network: Network, evidence: Observed, variables: Sequence[int], own: Numbers) -> Numbers:
    """pgmpy's posterior for the variables. `own` is bnkit's."""
    with quietly():
        from pgmpy.inference import VariableElimination

    free = [variable for variable in variables if variable not in evidence]
    if not free:
        return numbers.inexact(own)
    members, unobserved = requisite(network.inputs, network.users, free, evidence)
    order = _affordable_order(network, members, unobserved[len(free) :], evidence)
    # Observed parents whose own tables do not matter still need a table.
    bystanders = {parent for member in members for parent in network.inputs[member]}.difference(members)
    names = {number: f"v{number}" for number in (*members, *sorted(bystanders))}
    nodes = [node_of(network, member, names) for member in members]
    for number in sorted(bystanders):
        count = network.space.sizes[number]
        nodes.append(Node(names[number], network.variables[number].states, (), np.full(count, 1 / count)))
    seen = {
        names[number]: network.variables[number].states[evidence[number]]
        for number in names
        if number in evidence
    }
    with quietly(), np.errstate(all="ignore"):
        factor = VariableElimination(model_of(nodes)).query(
            [names[variable] for variable in free],
            seen,
            elimination_order=[names[one] for one in order],
            show_progress=False,
        )
    cells = aligned(np.asarray(factor.values, float), [int(name[1:]) for name in factor.variables], free)
    theirs = with_observed_axes(network, evidence, variables, wide.of(cells))
    if not np.allclose(numbers.logs(theirs), numbers.logs(own), rtol=0, atol=1e-9):
        raise BeyondPgmpy(
            "pgmpy's arithmetic underflows on this question, so its answer would be wrong", fix=_FIX
        )
    return theirs


def _affordable_order(
    network: Network, members: Sequence[int], summed: Sequence[int], evidence: Observed
) -> list[int]:
    """pgmpy multiplies out all the tables that hold a variable before it sums, so that product is the cost."""
    scopes = [tuple(one for one in network.scopes[member] if one not in evidence) for member in members]
    order = ordering.min_weight(scopes, network.space.sizes, [summed])
    graph, largest, widest = ordering.interactions(scopes), 1, 0
    for variable in order:
        clique = [variable, *ordering.remove(graph, variable)]
        largest, widest = max(largest, network.space.cells(clique)), max(widest, len(clique))
    needed = 24 * largest
    if needed > limits.memory_allowed(needed) or widest > 30:
        raise BeyondPgmpy(f"pgmpy would need {limits.size_text(needed)} for one table", fix=_FIX)
    if len(members) > _MOST_TABLES:
        raise BeyondPgmpy(
            f"pgmpy would take minutes over {len(members):,} tables; the limit is {_MOST_TABLES:,}", fix=_FIX
        )
    return order

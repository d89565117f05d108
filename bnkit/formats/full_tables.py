"""A variable's table over its visible parents, with any hidden chain summed out."""

from __future__ import annotations

from bnkit.engine import execute, numbers, table
from bnkit.engine.plan import eliminate
from bnkit.engine.table import Table
from bnkit.language.evaluate import require_table
from bnkit.model.network import Network


def hidden_links(network: Network, variable: int) -> list[int]:
    """The hidden variables that the variable's table was lowered to."""
    found, seen = [variable], {variable}
    for one in found:
        fresh = [
            other for other in network.inputs[one] if other not in seen and network.variables[other].hidden
        ]
        seen.update(fresh)
        found += fresh
    return found[1:]


def full_table(network: Network, variable: int, *, exact: bool = False) -> Table:
    """An axis for each of the variable's parents, then its own. With `exact`, rational inputs give fractions."""
    own = network.variables[variable]
    if own.inputs == own.parents:
        return own.table
    scope = (*own.parents, variable)
    shape = [network.space.sizes[one] for one in scope]
    require_table(shape)
    members = [variable, *hidden_links(network, variable)]
    scopes, tables = [network.scopes[one] for one in members], [network.tables[one] for one in members]
    plan = eliminate(network.space, scopes, scope)
    outcome = execute.run(plan, tables, exact=exact and all(one.exact for one in tables))
    return table.of_numbers(numbers.spread(outcome.numbers(0, scope), shape))

"""The part of a large network that is worth looking at."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from bnkit.inference.pruning import requisite
from bnkit.model.network import Network, inverted


def bearing_on(network: Network, targets: Iterable[int], observed: Collection[int]) -> set[int]:
    """The visible variables that the targets' posterior depends on, the findings that matter among them."""
    links = [variable.inputs + variable.parents for variable in network.variables]
    chosen = set(targets)
    members, _ = requisite(links, inverted(links), chosen, observed)
    chosen.update(members, *(links[member] for member in members))
    return {number for number in chosen if not network.variables[number].hidden}


def neighbourhood(network: Network, variables: Iterable[int], steps: int = 1) -> set[int]:
    """The variables, and those within so many arrows of them in either direction."""
    parents = [variable.parents for variable in network.variables]
    children = inverted(parents)
    found = set(variables)
    edge = set(found)
    for _ in range(min(steps, len(parents))):
        edge = {other for one in edge for other in (*parents[one], *children[one])} - found
        found |= edge
    return found

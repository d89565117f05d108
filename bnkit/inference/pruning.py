"""Which tables a question needs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from bnkit.engine.join import Scope
from bnkit.errors import InvalidQuery, listing
from bnkit.language.names import equation
from bnkit.model.network import Network, inverted, reachable


def requisite(
    inputs: Sequence[Scope], users: Sequence[Sequence[int]], targets: Iterable[int], observed: Collection[int]
) -> tuple[list[int], list[int]]:
    """The variables whose tables bear on the targets, and the unobserved variables in those, nearest first.

    Only ancestors of the targets and the evidence can matter, and of those only the ones that the targets
    reach through tables that share an unobserved variable.
    """
    free = [target for target in dict.fromkeys(targets) if target not in observed]
    ancestors = reachable(inputs, [*free, *observed])
    seen, findings = {*free, *observed}, {}
    for variable in free:
        for other in inputs[variable]:
            if other not in seen:
                seen.add(other)
                free.append(other)
        for user in users[variable]:
            if user not in seen:
                if user in ancestors:
                    seen.add(user)
                    free.append(user)
            elif user in observed and user not in findings:
                findings[user] = True
                for other in inputs[user]:
                    if other not in seen:
                        seen.add(other)
                        free.append(other)
    return [*free, *findings], free


def could_clash(network: Network, observed: Collection[int], covered: Iterable[int] = ()) -> list[int]:
    """The variables, besides those covered, whose tables could make the evidence impossible.

    A table with no zero allows everything, so it and whatever matters only through it can be left out.
    """
    tables, inputs = network.tables, network.inputs
    seen = {*covered}
    found = [variable for variable in observed if variable not in seen and tables[variable].has_zero]
    seen.update(observed)
    for variable in found:
        for parent in inputs[variable]:
            if parent not in seen:
                seen.add(parent)
                if tables[parent].has_zero:
                    found.append(parent)
    return found


def unset_decisions(network: Network, targets: Iterable[int], observed: Collection[int]) -> list[int]:
    """The decisions whose choice, or whose way of using what it knows, would change the answer."""
    if not network.decisions:
        return []
    links = [one.parents if one.decision else one.inputs for one in network.variables]
    members, _ = requisite(links, inverted(links), targets, observed)
    return sorted(member for member in members if network.variables[member].decision)


def require_decided(network: Network, targets: Iterable[int], observed: Collection[int]) -> None:
    if unset := [network.variables[number] for number in unset_decisions(network, targets, observed)]:
        example = ", ".join(equation(decision.name, decision.states[0]) for decision in unset[:3])
        names, several = listing(decision.name for decision in unset), len(unset) > 1
        raise InvalidQuery(
            f"the answer hangs on the decision{'s' * several} {names}, which {'are' if several else 'is'} not set",
            fix=f"After the bar or with --given, add something like: {example}. Or ask bnkit decide.",
        )

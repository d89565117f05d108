"""`posterior`: the quickest way to one distribution."""

from __future__ import annotations

from collections.abc import Sequence

from bnkit.errors import InvalidQuery
from bnkit.inference.joint import joint
from bnkit.inference.results import Distribution, distribution_of
from bnkit.inference.situation import situate
from bnkit.language.questions import Evidence, read_evidence, variable_number
from bnkit.model.network import Network


def posterior(
    network: Network,
    target: str | Sequence[str],
    evidence: Evidence = None,
    *,
    exact: bool = False,
    engine: str = "bnkit",
) -> Distribution:
    """The distribution of a variable, or the joint one of several, given the evidence."""
    targets = [variable_number(network, name) for name in ([target] if isinstance(target, str) else target)]
    if not targets or len(set(targets)) < len(targets):
        raise InvalidQuery("a posterior needs one or more different variables")
    situation = situate(network, read_evidence(network, evidence), exact=exact, engine=engine)
    variables = [network.variables[number] for number in targets]
    cells = joint(situation, targets)
    return distribution_of([one.name for one in variables], [one.states for one in variables], cells, exact)

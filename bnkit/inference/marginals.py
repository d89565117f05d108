"""Every variable's posterior, from one pass up and one down."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.arithmetic import FRACTIONS, LOGS
from bnkit.engine.rational import Rational
from bnkit.errors import InvalidQuery, nearest
from bnkit.inference.focus import bearing_on, neighbourhood
from bnkit.inference.joint import joint, normalised
from bnkit.inference.marginal_plans import marginal_problems
from bnkit.inference.problem import runs_exactly
from bnkit.inference.pruning import require_decided
from bnkit.inference.results import Distribution, UnknownKey, distribution_of
from bnkit.inference.situation import Situation, clash, situate
from bnkit.inference.standing import Reading, standing_marginals
from bnkit.language.questions import Evidence, read_evidence, variable_numbers
from bnkit.model.display import Displayed
from bnkit.model.network import Network, Variable


@dataclass(frozen=True, repr=False, eq=False)
class Marginals(Displayed, Mapping[str, Distribution]):
    """Each variable's posterior by its name. `log_evidence` is the natural log of the findings' probability."""

    distributions: Mapping[str, Distribution]
    log_evidence: float
    findings: tuple[str, ...] = ()
    observed: Collection[str] = ()

    def __getitem__(self, name: str) -> Distribution:
        if name not in self.distributions:
            raise UnknownKey(f"there is no variable '{name}'", fix=nearest(str(name), self.distributions))
        return self.distributions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.distributions)

    def __len__(self) -> int:
        return len(self.distributions)


def marginals(
    network: Network,
    evidence: Evidence = None,
    *,
    variables: str | Sequence[str] | None = None,
    relevant: bool = False,
    around: str | Sequence[str] = (),
    exact: bool | None = False,
    engine: str = "bnkit",
) -> Marginals:
    """The posterior of every variable given the evidence, or only of some.

    Those are the `variables`, with all that bears on them if `relevant`, and the ones in `around` with their
    neighbours.
    """
    situation = situate(network, read_evidence(network, evidence), exact=exact, engine=engine)
    if not (variables or around or relevant):
        return marginals_in(situation)
    named = variable_numbers(network, variables or ())
    if relevant and not named:
        raise InvalidQuery("relevant to what?", fix="Name one or more variables too.")
    others = neighbourhood(network, variable_numbers(network, around))
    if relevant:
        others |= bearing_on(situation.network, named, situation.evidence)
    return marginals_in(situation, [*named, *sorted(others)])


def marginals_in(situation: Situation, wanted: Sequence[int] | None = None) -> Marginals:
    network, evidence, variables = situation.network, situation.evidence, situation.network.variables
    wanted = range(len(situation.base.index)) if wanted is None else list(dict.fromkeys(wanted))
    require_decided(network, wanted, evidence)
    ordinary = situation.exact is False and situation.engine == "bnkit" and len(wanted) == len(network.index)
    reading = standing_marginals(network, evidence) if ordinary else None
    found, log_evidence = _read(situation, reading) if reading else _planned(situation, wanted)
    for number in evidence.keys() - found.keys():
        if number < len(network.index):
            found[number] = _certain(variables[number], evidence[number], situation.exact)
    if situation.scale is not numbers.ONE:
        log_evidence += numbers.logs(situation.scale).item()
    return Marginals(
        {variables[number].name: found[number] for number in wanted},
        log_evidence if situation.findings else 0.0,
        tuple([finding.text for finding in situation.findings]),
        frozenset(
            [variables[number].name for number in evidence if number in found and number < len(network.index)]
        ),
    )


def _planned(situation: Situation, wanted: Sequence[int]) -> tuple[dict[int, Distribution], float]:
    network, evidence = situation.network, situation.evidence
    found: dict[int, Distribution] = {}
    for group, problem in marginal_problems(
        network, [one for one in wanted if one not in evidence], evidence
    ):
        outcome = problem.run(evidence, runs_exactly(network, problem, situation.exact))
        if situation.engine == "bnkit" and outcome.arithmetic not in (FRACTIONS, LOGS):
            cells = np.concatenate([(), *outcome.proportions()[1:]])
            found |= _read(situation, Reading(group, cells, outcome.log()))[0]
            continue
        normalised(situation, outcome.numbers(0))
        for output, number in enumerate(group, 1):
            variable, pgmpy = network.variables[number], situation.engine == "pgmpy"
            posterior = (
                joint(situation, [number]) if pgmpy else normalised(situation, outcome.numbers(output))
            )
            found[number] = distribution_of(
                [variable.name], [variable.states], posterior, situation.exact is True
            )
    return found, outcome.log()


def _read(situation: Situation, reading: Reading) -> tuple[dict[int, Distribution], float]:
    """Normalised all at once: one by one, that would take longer than the inference did."""
    group, cells, log_evidence = reading
    if log_evidence == -math.inf:
        raise clash(situation.base, situation.findings)
    variables = situation.network.variables
    sizes = list(map(situation.network.space.sizes.__getitem__, group))
    borders = [0, *accumulate(sizes)]
    if group:
        cells /= np.add.reduceat(cells, borders[:-1]).repeat(sizes)
    found = {
        number: Distribution((variables[number].name,), (variables[number].states,), cells[start:end])
        for number, start, end in zip(group, borders, borders[1:], strict=False)
    }
    return found, log_evidence


def _certain(variable: Variable, state: int, exact: bool | None) -> Distribution:
    cells = np.zeros(len(variable.states))
    cells[state] = 1
    fractions = None if exact is False else Rational(cells.astype(np.int64))
    return Distribution((variable.name,), (variable.states,), cells, fractions, exact is True)

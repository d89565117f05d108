"""Every variable's posterior, from one pass up and one down."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bnkit.engine import numbers
from bnkit.engine.arithmetic import DOUBLES, SCALED
from bnkit.engine.reverse import with_marginals
from bnkit.errors import nearest
from bnkit.inference.joint import joint, normalised
from bnkit.inference.problem import Problem, problem_of, runs_exactly
from bnkit.inference.pruning import require_decided
from bnkit.inference.results import Distribution, UnknownKey, distribution_of
from bnkit.inference.situation import Situation, clash, situate
from bnkit.inference.weights import with_observed_axes
from bnkit.language.questions import Evidence, read_evidence, variable_number
from bnkit.model.display import Displayed
from bnkit.model.network import Network, reachable

# What planning and running one more table costs, in the multiplications that would take as long.
_TABLE_OVERHEAD = 40_000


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
    variables: Sequence[str] | None = None,
    exact: bool | None = False,
    engine: str = "bnkit",
) -> Marginals:
    """The posterior of every variable, or of those named, given the evidence."""
    situation = situate(network, read_evidence(network, evidence), exact=exact, engine=engine)
    chosen = None if variables is None else [variable_number(network, name) for name in variables]
    return marginals_in(situation, chosen)


def marginals_in(situation: Situation, wanted: Sequence[int] | None = None) -> Marginals:
    network, evidence, variables = situation.network, situation.evidence, situation.network.variables
    wanted = list(situation.base.index.values()) if wanted is None else list(dict.fromkeys(wanted))
    require_decided(network, wanted, evidence)
    free = [variable for variable in wanted if variable not in evidence]
    found: dict[int, Distribution] = {}

    def record(variable: int, cells: numbers.Numbers) -> None:
        one = variables[variable]
        found[variable] = distribution_of([one.name], [one.states], cells, situation.exact is True)

    weight = numbers.ONE
    for group, problem in marginal_problems(network, free, evidence):
        outcome = problem.run(evidence, runs_exactly(network, problem, situation.exact))
        weight = outcome.numbers(0)
        if not numbers.sign(weight).any():
            raise clash(situation.base, situation.findings)
        if situation.engine == "pgmpy":
            for variable in group:
                record(variable, joint(situation, [variable]))
        elif outcome.arithmetic in (DOUBLES, SCALED):
            for variable, cells in zip(group, outcome.proportions()[1:], strict=True):
                one = variables[variable]
                found[variable] = Distribution((one.name,), (one.states,), cells / cells.sum())
        else:
            for output, variable in enumerate(group, 1):
                record(variable, normalised(situation, outcome.numbers(output)))
    for variable in wanted:
        if variable in evidence:
            record(variable, with_observed_axes(network, evidence, [variable], numbers.ONE))
    return Marginals(
        {variables[variable].name: found[variable] for variable in wanted},
        numbers.logs(numbers.multiply(weight, situation.scale)).item(),
        tuple(finding.text for finding in situation.findings),
        frozenset(variables[variable].name for variable in wanted if variable in evidence),
    )


def marginal_problems(
    network: Network, wanted: Sequence[int], observed: Collection[int]
) -> list[tuple[Sequence[int], Problem]]:
    """Problems whose outputs are the evidence's probability and then each of a group's marginals.

    A variable's marginal needs only its own ancestors and the evidence's. Unobserved children tie their
    parents together for nothing, so where one plan for everything is dear, several smaller ones are tried.
    """
    members = sorted(reachable(network.inputs, [*wanted, *observed]))
    problem = problem_of(network, members, observed, uses=3)
    return [(wanted, problem._replace(plan=with_marginals(problem.plan, wanted)))]

"""`learn`: a scenario's tables, filled in from cases."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnkit.cases.counting import counted
from bnkit.cases.findings import with_decisions_set
from bnkit.cases.fitting import Method, fit
from bnkit.cases.posteriors import clashes
from bnkit.cases.record import Evidence, Record, evidence_in, recorded
from bnkit.cases.rewriting import all_given, rewritten
from bnkit.engine import table
from bnkit.engine.rational import Array
from bnkit.errors import Error, ImpossibleEvidence, InvalidQuery, listing
from bnkit.language.build import build
from bnkit.language.evaluate import require_table
from bnkit.language.names import equation, stem_of
from bnkit.language.questions import variable_number
from bnkit.model.display import Displayed
from bnkit.model.literals import literal
from bnkit.model.network import Network
from bnkit.model.scenario import Noisy, Value

_MOST_LISTED = 100


class Unseen(NamedTuple):
    """`number` of a table's `rows` have parents' states that no case shows; `first` spells out some of them."""

    number: int
    rows: int
    first: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Learned(Displayed):
    """How a run of `learn` went. Tables go by the names of their definitions.

    `history` has the log-likelihood, or with a prior the log-posterior up to a constant, at the start and after
    each iteration. `kept` says why each table that was not learned was not.
    """

    cases: int
    matched: Mapping[str, str]
    unmatched: tuple[str, ...]
    learned: tuple[str, ...]
    hidden: tuple[str, ...]
    kept: Mapping[str, str]
    unseen: Mapping[str, Unseen]
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool
    notes: tuple[str, ...]


def learn(
    network: Network,
    cases: Any,
    *,
    prior: float | Fraction | str = 1,
    missing: object = (),
    keep: str | Sequence[str] = (),
    iterations: int = 1000,
    tolerance: float = 1e-8,
    seed: int = 0,
    report: Callable[[Learned], object] | None = None,
) -> Network:
    """The network with tables learned from a table of cases or a file, adding `prior` to every count.

    Tables of the variables in `keep` stay as they are. Where cells are empty or variables have no column, it
    iterates until no probability moves by more than `tolerance`. `report` is called with a summary; without it,
    whatever calls for care is a warning.
    """
    if iterations < 1 or not 0 <= tolerance < 1 or seed < 0:
        raise InvalidQuery(
            "iterations must be 1 or more, the tolerance from 0 to under 1, the seed 0 or more"
        )
    method = Method(_checked_prior(prior), iterations, tolerance, seed)
    families, kept = _families(network, [keep] if isinstance(keep, str) else keep)
    working = _over_parents(network, [one for family in families for one in family])
    record = recorded(network, cases, missing)
    evidence = evidence_in(working, record)
    silent = [family for family in families if evidence.bearing.keys().isdisjoint(family)]
    kept |= {_title(network, family): "no case bears on it" for family in silent}
    families = [family for family in families if not evidence.bearing.keys().isdisjoint(family)]
    if not families:
        raise InvalidQuery("these cases bear on no table that can be learned", record.where)
    given = all_given(network, families)
    found = fit(working, families, evidence, method, partial(_impossible, working, families, record))
    scenario, changes = rewritten(
        network, zip(families, given, found.counts, strict=True), method.prior, record.size
    )
    unobserved = (evidence.bearing.keys() - evidence.cases.columns.keys()) & {
        one for own in families for one in own
    }
    summary = Learned(
        cases=record.size,
        matched=record.matching.matched,
        unmatched=record.matching.unmatched,
        learned=tuple(_title(network, family) for family in families),
        hidden=tuple(network.variables[one].name for one in sorted(unobserved)),
        kept=kept,
        unseen=dict(_unseen(working, families, found.counts, evidence)),
        log_likelihood=found.log_likelihood,
        history=found.history,
        converged=found.converged,
        notes=(*record.notes, *changes),
    )
    maybe_misspelt = summary.unmatched and len(summary.matched) < len(network.index)
    if report:
        report(summary)
    elif summary.unseen or not summary.converged or maybe_misspelt:
        warnings.warn(repr(summary), stacklevel=2)
    return build(scenario)


def _checked_prior(prior: object) -> Fraction:
    number = literal(str(prior))
    if number is None or not (number.value == 0 or 1e-12 <= number.value <= 1e12):
        raise InvalidQuery(
            f"the prior is 0, or a number from 1e-12 to 1e12, not {prior}", fix="It is added to every count."
        )
    return number.value


def _families(network: Network, keep: Sequence[str]) -> tuple[list[list[int]], dict[str, str]]:
    """The variables of each definition whose table can be learned, and why the others' cannot."""
    members: dict[int, list[int]] = {}
    for variable in network.index.values():
        members.setdefault(id(network.variables[variable].definition), []).append(variable)
    stems = [[number for own, number in network.index.items() if stem_of(own) == name] for name in keep]
    chosen = {
        one for name, own in zip(keep, stems, strict=True) for one in own or [variable_number(network, name)]
    }
    families, kept = [], {}
    for family in members.values():
        definition = network.variables[family[0]].definition
        if definition is None or definition.rule is None:
            continue
        if isinstance(definition.rule, Value | Noisy):
            kept[_title(network, family)] = "a value" if isinstance(definition.rule, Value) else "a gate"
        elif chosen.isdisjoint(family):
            families.append(family)
        else:
            kept[_title(network, family)] = "as asked"
    return families, kept


def _title(network: Network, family: Sequence[int]) -> str:
    first = network.variables[family[0]]
    return str(first.definition.name) if first.definition and len(family) > 1 else first.name


def _over_parents(network: Network, learned: Iterable[int]) -> Network:
    """A formula's table may lack some parents or have hidden inputs; a learned one has just the parents."""
    variables = list(network.variables)
    for number in learned:
        own = variables[number]
        if own.inputs != own.parents:
            shape = [network.space.sizes[one] for one in (*own.parents, number)]
            require_table(shape)
            variables[number] = own._replace(inputs=own.parents, table=_uniform(shape))
    return replace(network, variables=tuple(variables))


def _uniform(shape: Sequence[int]) -> table.Table:
    return table.of_floats(np.broadcast_to(1 / shape[-1], shape))


def _impossible(network: Network, families: Sequence[Sequence[int]], record: Record, which: Array) -> Error:
    """The error for the first of these cases. The tables that are learned rule nothing out."""
    variables = list(network.variables)
    for number in (one for family in families for one in family):
        variables[number] = variables[number]._replace(table=_uniform(variables[number].table.shape))
    first = int(which[record.places].argmax())
    case = with_decisions_set(network, record.cases.picked(record.places[first : first + 1]))
    (reason,) = clashes(replace(network, variables=tuple(variables)), case)
    fix = "The tables that are kept rule it out. Mend the case or the scenario."
    return ImpossibleEvidence(f"case {first + 1:,}: {reason}", record.where, fix)


def _unseen(
    network: Network, families: Sequence[Sequence[int]], counts: Sequence[Array], evidence: Evidence
) -> Iterator[tuple[str, Unseen]]:
    """Where a parent has no column no case shows it, and only a row that no case could have used is reported."""
    cases, repeats, informed = evidence
    for family, own in zip(families, counts, strict=True):
        parents = [network.variables[one] for one in network.inputs[family[0]]]
        seen = own.any(-1)
        if parents and all(one in cases.columns for member in family for one in network.inputs[member]):
            shown = (
                counted(network, cases, repeats * informed.get(one, 0), network.inputs[one]) for one in family
            )
            seen = seen & (sum(shown) > 0)
        if len(gaps := np.argwhere(~seen)):
            first = (
                listing(
                    equation(parent.name, parent.states[state])
                    for parent, state in zip(parents, gap, strict=True)
                )
                for gap in gaps[:_MOST_LISTED].tolist()
            )
            yield _title(network, family), Unseen(len(gaps), seen.size, tuple(first))

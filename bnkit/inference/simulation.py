"""Cases drawn at random in a situation, a chunk at a time: exactly from its posterior, or with weights."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from numbers import Integral

import numpy as np

from bnkit import limits
from bnkit.engine.draws import Cases, Chooser, Draw, chooser, drawn, rows_in, traceback
from bnkit.engine.rational import Array
from bnkit.errors import InvalidQuery
from bnkit.inference.problem import problem_of
from bnkit.inference.situation import Situation, clash
from bnkit.model.network import reachable

MOST_DRAWS = 10**11
_CHUNK_CASES = 2**16
_CHUNK_CELLS = 2**23
_LONG = 10**7


def whole_number(value: object, least: int, what: str) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InvalidQuery(f"{what} must be a whole number from {least} up, not {value!r}")
    return int(value)


def seed_or_new(seed: int | None) -> int:
    """A new seed is short, so that it can be typed in again."""
    return int(np.random.default_rng().integers(10**9)) if seed is None else whole_number(seed, 0, "the seed")


def posterior_cases(
    situation: Situation, count: int, random: np.random.Generator
) -> Iterator[tuple[int, Cases]]:
    """Each chunk's size and states. Only the ancestors of the evidence are changed by it, and need a sum."""
    network, evidence = situation.network, situation.evidence
    ancestors = reachable(network.inputs, evidence)
    problem = problem_of(network, sorted(ancestors), evidence)
    backward = traceback(problem.plan, problem.tables, problem.indices(evidence))
    if backward is None:
        raise clash(situation.base, situation.findings)
    forward = _forward(situation, set(range(len(network.variables))) - ancestors)
    return _chunks(situation, backward + forward, count, random)


def weighted_cases(
    situation: Situation, members: Collection[int], count: int, random: np.random.Generator
) -> Iterator[tuple[Array, Cases]]:
    """Each chunk's log weights and states. A case is drawn as if there were no evidence, except that the
    observed members are held, and it weighs as much as it makes their states likely."""
    network, evidence = situation.network, situation.evidence
    likelihoods = _likelihoods(situation, members)
    for size, cases in _chunks(situation, _forward(situation, set(members) - set(evidence)), count, random):
        logs = np.zeros(size)
        for variable, likelihood in likelihoods.items():
            logs += likelihood[rows_in(cases, network.inputs[variable], network.space.sizes)]
        yield logs, cases


def heaviest(situation: Situation, members: Collection[int]) -> float:
    """No case, drawn or not, has a greater log weight than this."""
    network, evidence = situation.network, situation.evidence
    return sum(
        float(
            network.tables[one]
            .logs[tuple(evidence.get(axis, slice(None)) for axis in network.scopes[one])]
            .max()
        )
        for one in sorted(members)
        if one in evidence
    )


def _likelihoods(situation: Situation, members: Collection[int]) -> dict[int, Array]:
    tables, evidence = situation.network.tables, situation.evidence
    return {one: tables[one].logs[..., evidence[one]].ravel() for one in sorted(members) if one in evidence}


def _forward(situation: Situation, variables: Collection[int]) -> list[Draw]:
    network = situation.network
    order = [variable for variable in network.order if variable in variables]
    # The instances of a repeat share their table.
    tables = {id(network.tables[variable]): network.tables[variable] for variable in order}
    choosers: dict[int, Chooser] = {key: chooser(table) for key, table in tables.items()}
    return [Draw(network.inputs[one], (one,), choosers[id(network.tables[one])]) for one in order]


def _chunks(
    situation: Situation, draws: Sequence[Draw], count: int, random: np.random.Generator
) -> Iterator[tuple[int, Cases]]:
    """There is always a chunk, if only an empty one. Their size has a say in what a seed gives, so it must
    not depend on the machine."""
    fixed = {variable: np.array([state]) for variable, state in situation.evidence.items()}
    width = max(len(fixed) + sum(len(draw.drawn) for draw in draws), 1)
    limits.require(count * width, MOST_DRAWS, "random states", "Ask for fewer cases.")
    step = max(min(_CHUNK_CASES, _CHUNK_CELLS // width), 128)
    progress = limits.current().progress if count * width > _LONG else None
    for start in range(0, max(count, 1), step):
        size = min(step, count - start)
        yield size, drawn(draws, fixed, situation.network.space.sizes, size, random)
        if progress:
            progress((start + size) / count)

"""Whether evidence is possible at all. Pruning would hide a clash that lies away from the target."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.conditioning import run_in_rounds
from bnkit.engine.rational import Array
from bnkit.errors import TooLarge
from bnkit.inference.orders import in_known_order
from bnkit.inference.problem import Observed, Problem, problem_of
from bnkit.inference.pruning import could_clash
from bnkit.model.network import Network

_MOST_TRIED = 40
_LARGEST_TABLE = 2**21


def is_possible(
    network: Network, evidence: Observed, covered: Collection[int] = (), check: Problem | None = None
) -> bool:
    """Tables in `covered` are taken on trust: the caller multiplies them out itself.

    `check` is the sum over the other tables that could clash, if the caller has one ready.
    """
    if _has_witness(network, evidence, covered):
        return True
    if check is None:
        doubtful = could_clash(network, evidence, covered)
        free = {variable for member in doubtful for variable in network.scopes[member]} - evidence.keys()
        check = problem_of(network, sorted(doubtful), evidence, guess=in_known_order(network, free))
    try:
        return check.run(evidence).log() > -math.inf
    except TooLarge:
        weight = run_in_rounds(check.plan, check.tables, check.indices(evidence), (), exact=False)
        return bool(numbers.sign(weight).any())


def _has_witness(network: Network, evidence: Observed, covered: Collection[int]) -> bool:
    """Try to explain each finding by some states of its inputs, and those in turn, without ever going back.

    One explanation proves the evidence possible at a tenth of the cost of a sum. Failing proves nothing.
    """
    tables, inputs = network.tables, network.inputs
    waiting = [variable for variable in evidence if tables[variable].has_zero and variable not in covered]
    if not waiting:
        return True
    if "explanations" not in network.lasting:
        # Getting ready costs more than one sum, so it waits until the network is asked a second time.
        if not network.lasting.setdefault("doubted", False):
            network.lasting["doubted"] = True
            return False
        network.lasting["rough priors"] = _rough_priors(network)
    known = network.lasting.setdefault("explanations", {})
    states = dict(evidence)
    for variable in waiting:
        key = variable, states[variable]
        explanations = known[key] if key in known else known.setdefault(key, _explanations(network, *key))
        if explanations is None:
            continue
        own = inputs[variable]
        for explanation in explanations:
            if tuple(map(states.get, own, explanation)) == explanation:
                break
        else:
            return False
        for parent, state in zip(own, explanation, strict=True):
            if parent not in states:
                states[parent] = state
                if tables[parent].has_zero:
                    waiting.append(parent)
    return True


def _explanations(network: Network, variable: int, state: int) -> Sequence[tuple[int, ...]] | None:
    """The inputs' states that allow this one, the likeliest first. None if all do."""
    if network.space.cells(network.scopes[variable]) > _LARGEST_TABLE:
        return ()
    allowed = network.tables[variable].allowing(state)
    if allowed.all():
        return None
    found, chances = np.argwhere(allowed), network.tables[variable].floats[..., state][allowed]
    for axis, parent in enumerate(network.inputs[variable]):
        chances = chances * network.lasting["rough priors"][parent][found[:, axis]]
    return list(map(tuple, found[np.argsort(-chances, kind="stable")[:_MOST_TRIED]].tolist()))


def _rough_priors(network: Network) -> dict[int, Array]:
    """As if each variable's inputs were independent. They only order the guesses."""
    priors: dict[int, Array] = {}
    for variable in network.order:
        if network.space.cells(network.scopes[variable]) > _LARGEST_TABLE:
            priors[variable] = np.ones(network.space.sizes[variable])
            continue
        cells = network.tables[variable].floats.ravel()
        for parent in network.inputs[variable]:
            cells = priors[parent] @ cells.reshape(len(priors[parent]), -1)
        priors[variable] = cells
    return priors

"""One plan for all the marginals under any evidence, kept by a network that is asked again and again.

In a cheap network the time goes into planning and into the number of steps, not into arithmetic. So every
variable stays in the plan, a finding enters as zeros in a table, and small tables are merged beforehand.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnkit.engine import execute, table
from bnkit.engine.arithmetic import LOGS
from bnkit.engine.join import Scope
from bnkit.engine.plan import Plan, eliminate
from bnkit.engine.rational import Array
from bnkit.engine.reverse import cheapest_slots, with_readings
from bnkit.engine.table import Table
from bnkit.errors import TooLarge
from bnkit.inference.marginal_plans import TABLE_OVERHEAD
from bnkit.inference.orders import whole_plan
from bnkit.inference.problem import Observed
from bnkit.model.network import Network

# A network that is asked twice will be asked again, so its plan is worth this much more search.
_USES = 30
_MERGED_CELLS = 400


class Standing(NamedTuple):
    """After the evidence's probability, each output is the joint weight of some variables.

    Its matrix in `readouts` turns it into their marginals, end to end; all together they are those of
    `variables`. `homes` gives the table and the axis in which each variable is observed.
    """

    plan: Plan
    tables: Sequence[Table]
    homes: Mapping[int, tuple[int, int]]
    readouts: Sequence[Array | None]
    variables: Sequence[int]


class Reading(NamedTuple):
    """The marginals of `variables` end to end, each up to a factor. `log_evidence` is -inf for a clash."""

    variables: Sequence[int]
    cells: Array
    log_evidence: float


def standing_marginals(network: Network, evidence: Observed) -> Reading | None:
    """None on the first call, and wherever a plan made for this evidence would do better."""
    lasting = network.lasting
    if "standing" not in lasting:
        if "asked" not in lasting:
            lasting["asked"] = True
            return None
        whole = whole_plan(network, _USES)
        cheap = whole.cost < TABLE_OVERHEAD * whole.inputs and not any(one.lossy for one in network.tables)
        lasting["standing"] = _standing(network, whole) if cheap else None
    standing: Standing | None = lasting["standing"]
    if standing is None:
        return None
    tables = list(standing.tables)
    for variable, state in evidence.items():
        slot, axis = standing.homes[variable]
        tables[slot] = _masked(tables[slot], axis, state)
    try:
        outcome = execute.run(standing.plan, tables)
    except TooLarge:
        return None
    if outcome.arithmetic is LOGS:
        return None
    pairs = zip(outcome.proportions()[1:], standing.readouts, strict=True)
    cells = np.concatenate(
        [joint if readout is None else joint.ravel().dot(readout) for joint, readout in pairs]
    )
    return Reading(standing.variables, cells, outcome.log())


def _masked(whole: Table, axis: int, state: int) -> Table:
    floats, index = np.zeros(whole.shape), (slice(None),) * axis + (state,)
    floats[index] = whole.floats[index]
    masked = table.of_floats(floats)
    masked.least = whole.least
    return masked


def _standing(network: Network, whole: Plan) -> Standing | None:
    space, pieces = network.space, _pieces(whole)
    scopes: list[Scope] = []
    tables: list[Table] = []
    for piece in pieces:
        own = [network.scopes[variable] for variable in piece]
        merging = eliminate(space, own, {variable for scope in own for variable in scope}, guess=())
        scopes.append(merging.scopes[merging.outputs[0]])
        parts = [network.tables[variable] for variable in piece]
        tables.append(table.of_numbers(execute.run(merging, parts).numbers()) if len(parts) > 1 else parts[0])
    if any(one.lossy for one in tables):
        return None
    plan = eliminate(space, scopes, guess=whole.order(), uses=0)
    cheapest = cheapest_slots(plan)
    readings = [(slot if len(piece) > 1 else cheapest[piece[0]], piece) for slot, piece in enumerate(pieces)]
    plan = with_readings(plan, readings)
    read = [plan.scopes[slot] for slot in plan.outputs[1:]]
    homes = {one: (slot, scopes[slot].index(one)) for slot, piece in enumerate(pieces) for one in piece}
    readouts = [_readout([space.sizes[one] for one in scope]) if len(scope) > 1 else None for scope in read]
    return Standing(plan, tables, homes, readouts, [variable for scope in read for variable in scope])


def _pieces(whole: Plan) -> list[list[int]]:
    """The inputs, in groups that lie together in the plan and whose product is small."""
    closed: list[list[int]] = []
    # For each slot: the inputs under it that are still in an open group, and all that the group touches.
    groups = [
        ([slot] * (slot < whole.inputs), set(scope))
        for slot, scope in enumerate(whole.scopes[: whole.inputs + 1])
    ]
    for left, right, join in whole.steps:
        members: list[int] = []
        touched = {*join.left, *join.right}
        for inputs, variables in sorted((groups[left], groups[right]), key=lambda group: len(group[1])):
            if whole.space.cells([*touched | variables]) <= _MERGED_CELLS and len(members) + len(inputs) < 30:
                members, touched = members + inputs, touched | variables
            else:
                closed.append(inputs)
        groups.append((members, touched))
    return [piece for piece in (*closed, groups[whole.outputs[0]][0]) if piece]


def _readout(shape: Sequence[int]) -> Array:
    """A row for each cell, with a 1 under each variable's state in that cell."""
    cells = np.indices(shape).reshape(len(shape), -1)
    return np.hstack([np.eye(size)[states] for size, states in zip(shape, cells, strict=True)])

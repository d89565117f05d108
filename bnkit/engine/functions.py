"""Joining with a table that gives each row to one state, without spelling out its zeros.

The links of a long count are such tables. Multiplying by one only moves cells about and adds some of them up,
which takes a step for each of its rows, not for each of its cells.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnkit.engine.arithmetic import Arithmetic, Index
from bnkit.engine.join import Join, Scope, aligned
from bnkit.engine.rational import Array
from bnkit.engine.table import Choices, Table

_WORTH_IT = 4096
_FEW_STATES = 4


class _Function(NamedTuple):
    table: Choices
    picked: Index


def is_large_function(table: Table) -> bool:
    return (
        isinstance(table, Choices)
        and table.shape[-1] > _FEW_STATES
        and table.choices.size * table.shape[-1] > _WORTH_IT
    )


def sparing(dense: Arithmetic) -> Arithmetic:
    """The same arithmetic, with large functions left as they are until a join needs them."""

    def load(table: Table, index: Index) -> Any:
        if (
            isinstance(table, Choices)
            and is_large_function(table)
            and (index is ... or index[-1] == slice(None))
        ):
            return _Function(table, index)
        return dense.load(table, index)

    def spelt(value: Any) -> Any:
        return dense.load(*value) if isinstance(value, _Function) else value

    def join(step: Join, left: Any, right: Any) -> Any:
        for function, axes, other, scope in (
            (left, step.left, right, step.right),
            (right, step.right, left, step.left),
        ):
            if isinstance(function, _Function) and set(step.dropped) <= set(axes):
                return dense.rearrange(spelt(other), partial(_moved, step, function, axes, scope, dense))
        return dense.join(step, spelt(left), spelt(right))

    return dense._replace(load=load, join=join)


def _moved(
    step: Join, function: _Function, axes: Scope, scope: Scope, dense: Arithmetic, cells: Array
) -> Array:
    """`axes` are the function's, with its own variable last, and `scope` is that of the other operand's cells."""
    table, picked = function
    choices = np.asarray(table.choices if picked is ... else table.choices[picked[:-1]])
    states = dict(zip(axes, (*np.indices(choices.shape, sparse=True), choices), strict=True))

    def numbered(variables: list[int]) -> Array:
        """For each row of the function, the position of its states among all those of these variables."""
        positions = np.zeros(choices.shape, np.intp)
        for variable in variables:
            positions = positions * step.sizes[variable] + states[variable]
        return positions.ravel()

    shared, others = [one for one in scope if one in axes], [one for one in scope if one not in axes]
    kept = [one for one in axes if one not in step.dropped]
    width = math.prod(step.sizes[one] for one in others)
    sources, targets = numbered(shared), numbered(kept)
    order = targets.argsort(kind="stable")
    filled, starts = np.unique(targets[order], return_index=True)
    terms = aligned(np.asarray(cells), scope, shared + others).reshape(-1, width)[sources[order]]
    add = np.maximum if step.maximise else dense.add
    result = np.full((step.size // width, width), dense.zero, terms.dtype)
    result[filled] = terms if len(filled) == len(terms) else add.reduceat(terms, starts)
    return aligned(result.reshape([step.sizes[one] for one in kept + others]), kept + others, step.scope)

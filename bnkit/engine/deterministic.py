"""Contracting with a large deterministic factor, without spelling out its zeros.

The links of a long count are such factors. Multiplying by one only moves cells about and adds some of them up,
which takes a step for each of its rows, not for each of its cells.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnkit.engine.contraction import Contraction, Scope, aligned
from bnkit.engine.factor import Deterministic, Factor, Index
from bnkit.engine.semiring import Semiring
from bnkit.numeric.array import Array, Numbers

# A smaller factor is quicker to multiply by than to treat apart.
_FEW_CELLS = 4096
_FEW_STATES = 4


class _Unspelt(NamedTuple):
    factor: Deterministic
    picked: Index


def is_sparse(factor: Factor) -> bool:
    """Whether the factor is deterministic, and large enough to be worth leaving as it is.

    >>> is_sparse(Deterministic(np.arange(100), 100)), is_sparse(Deterministic(np.arange(2), 2))
    (True, False)
    """
    return (
        isinstance(factor, Deterministic)
        and factor.shape[-1] > _FEW_STATES
        and factor.choices.size * factor.shape[-1] > _FEW_CELLS
    )


class Sparse(Semiring[Any]):
    """Another semiring, with large deterministic factors left as they are until a step needs their zeros."""

    def __init__(self, dense: Semiring[Any]) -> None:
        self.dense = dense
        self.one, self.bulky = dense.one, dense.bulky

    def load(self, factor: Factor, index: Index) -> Any:
        if isinstance(factor, Deterministic) and is_sparse(factor) and _leaves_last_axis(index):
            return _Unspelt(factor, index)
        return self.dense.load(factor, index)

    def contract(self, step: Contraction, left: Any, right: Any) -> Any:
        for one, axes, other, scope in (
            (left, step.left, right, step.right),
            (right, step.right, left, step.left),
        ):
            if isinstance(one, _Unspelt) and set(step.eliminated) <= set(axes):
                return self.moved(other, partial(_moved, step, one, axes, scope, self.dense))
        return self.dense.contract(step, self._spelt_out(left), self._spelt_out(right))

    def numbers(self, value: Any) -> Numbers:
        return self.dense.numbers(self._spelt_out(value))

    def moved(self, value: Any, move: Callable[[Array], Array]) -> Any:
        return self.dense.moved(self._spelt_out(value), move)

    def _spelt_out(self, value: Any) -> Any:
        return self.dense.load(value.factor, value.picked) if isinstance(value, _Unspelt) else value


def _leaves_last_axis(index: Index) -> bool:
    return index is ... or (isinstance(index, tuple) and index[-1] == slice(None))


def _moved(
    step: Contraction, function: _Unspelt, axes: Scope, scope: Scope, dense: Semiring[Any], cells: Array
) -> Array:
    """`axes` are the function's, with its own variable last, and `scope` is that of the other operand's cells."""
    factor, picked = function
    choices = np.asarray(factor.choices if picked is ... else factor.choices[picked[:-1]])
    states = dict(zip(axes, (*np.indices(choices.shape, sparse=True), choices), strict=True))

    def numbered(variables: list[int]) -> Array:
        """For each row of the function, the position of its states among all those of these variables."""
        positions = np.zeros(choices.shape, np.intp)
        for variable in variables:
            positions = positions * step.sizes[variable] + states[variable]
        return positions.ravel()

    shared, others = [one for one in scope if one in axes], [one for one in scope if one not in axes]
    kept = [one for one in axes if one not in step.eliminated]
    width = math.prod(step.sizes[one] for one in others)
    sources, targets = numbered(shared), numbered(kept)
    order = targets.argsort(kind="stable")
    filled, starts = np.unique(targets[order], return_index=True)
    terms = aligned(np.asarray(cells), scope, shared + others).reshape(-1, width)[sources[order]]
    add = np.maximum if step.maximise else dense.add
    result = np.full((step.size // width, width), dense.zero, terms.dtype)
    result[filled] = terms if len(filled) == len(terms) else add.reduceat(terms, starts)
    return aligned(result.reshape([step.sizes[one] for one in kept + others]), kept + others, step.scope)

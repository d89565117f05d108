"""The one operation of variable elimination: multiply two tables and eliminate some of their variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from bnkit.engine.rational import Array

Scope = tuple[int, ...]
Kernel = Callable[[Array, Array], Array]

# Up to this many multiplications einsum wins; past it, laying the tables out for BLAS pays.
_SMALL = 600
_REMEMBERED_JOINS = 2**14
_BLOCK = 2**16


class Join(NamedTuple):
    """`scope` and `size` describe the result, `cost` counts multiplications, and `multiply` does them."""

    scope: Scope
    size: int
    cost: int
    multiply: Kernel
    left: Scope
    right: Scope
    dropped: Scope
    sizes: Sequence[int]
    maximise: bool = False


class Space:
    """The number of states of each variable. Questions on one network meet the same joins again and again,
    so the most recent are remembered."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.join: Callable[[Scope, Scope, Scope], Join] = lru_cache(_REMEMBERED_JOINS)(partial(_join, sizes))

    def cells(self, scope: Sequence[int]) -> int:
        return prod(map(self.sizes.__getitem__, scope))


def _join(sizes: Sequence[int], left: Scope, right: Scope, dropped: Scope) -> Join:
    union = left + tuple([variable for variable in right if variable not in left])
    kept = [variable for variable in union if variable not in dropped] if dropped else union
    cost = size = 1
    for variable in kept:
        size *= sizes[variable]
    cost = size
    for variable in dropped:
        cost *= sizes[variable]
    if cost > _SMALL or len(union) > len(ascii_letters):
        layout = _layout(sizes, left, right, dropped)
        return Join(layout.scope, size, layout.cost, layout.multiply, left, right, dropped, sizes)
    kernel = _small_kernel(
        len(left), tuple([union.index(variable) for variable in right]), tuple(map(union.index, dropped))
    )
    return Join(tuple(kept), size, cost, kernel, left, right, dropped, sizes)


@lru_cache(_REMEMBERED_JOINS)
def _small_kernel(left_count: int, right: Scope, dropped: Scope) -> Kernel:
    """Axes are numbered by first appearance, so the left table's are 0, 1, 2 and so on."""
    count = max(left_count, max(right, default=-1) + 1)
    last = left_count - 1
    if not dropped and right == tuple(range(count - len(right), count)) and count == left_count:
        return np.multiply
    if dropped == (last,) and right in ((last,), (last, left_count)) and left_count:
        return np.dot
    kept = [axis for axis in range(count) if axis not in dropped]
    first, second, result = (
        "".join(ascii_letters[axis] for axis in axes) for axes in (range(left_count), right, kept)
    )
    return partial(np.einsum, f"{first},{second}->{result}")


class _Side(NamedTuple):
    """How one table becomes a stack of matrices. `alone` are the axes that it eliminates by itself."""

    alone: Scope
    axes: Scope
    shape: tuple[int, int, int]

    def arranged(self, array: Array, reduce: Callable[..., Array]) -> Array:
        if self.alone:
            array = reduce(array, axis=self.alone, keepdims=True)
        return array.transpose(self.axes).reshape(self.shape)


class _Layout(NamedTuple):
    """A join as a stack of matrix products, (shared, rows, inner) × (shared, inner, columns)."""

    first: _Side
    second: _Side
    swapped: bool
    scope: Scope
    shape: Scope
    cost: int

    def operands(self, left: Array, right: Array, reduce: Callable[..., Array]) -> tuple[Array, Array]:
        first, second = (right, left) if self.swapped else (left, right)
        return self.first.arranged(first, reduce), self.second.arranged(second, reduce)

    def multiply(self, left: Array, right: Array) -> Array:
        first, second = self.operands(left, right, np.add.reduce)
        return (first * second if first.shape[2] == 1 else first @ second).reshape(self.shape)


def _layout(sizes: Sequence[int], left: Scope, right: Scope, dropped: Scope) -> _Layout:
    def cells(scope: Sequence[int]) -> int:
        return prod([sizes[variable] for variable in scope])

    # The larger table goes second and keeps its own order of axes, so that copying it is cheap or needless.
    swapped = cells(left) > cells(right)
    first, second = (right, left) if swapped else (left, right)
    shared = [variable for variable in second if variable in first and variable not in dropped]
    inner = [variable for variable in second if variable in first and variable in dropped]
    rows = [variable for variable in first if variable not in second and variable not in dropped]
    columns = [variable for variable in second if variable not in first and variable not in dropped]

    def side(scope: Scope, a: list[int], b: list[int]) -> _Side:
        used = [scope.index(variable) for variable in shared + a + b]
        alone = tuple([axis for axis in range(len(scope)) if axis not in used])
        return _Side(alone, (*used, *alone), (cells(shared), cells(a), cells(b)))

    scope = (*shared, *rows, *columns)
    cost = max(cells(scope) * cells(inner), cells(second))
    shape = tuple([sizes[variable] for variable in scope])
    return _Layout(side(first, rows, inner), side(second, inner, columns), swapped, scope, shape, cost)


def multiply_exactly(join: Join, left: Array, right: Array) -> Array:
    """NumPy hands back a bare integer for a result with no axes; it must stay an array of objects."""
    return np.asarray(join.multiply(left, right), object)


def add_logs(join: Join, left: Array, right: Array) -> Array:
    """The join in logarithms. It alone can maximise, which has no matrix product to lean on."""
    reduce = np.maximum.reduce if join.maximise else _log_sum
    if join.cost <= _SMALL:
        union = join.dropped + join.scope
        terms = aligned(left, join.left, union) + aligned(right, join.right, union)
        return reduce(terms, axis=tuple(range(len(join.dropped)))) if join.dropped else terms
    layout = _layout(join.sizes, join.left, join.right, join.dropped)
    first, second = layout.operands(left, right, reduce)
    first, second = first.transpose(2, 0, 1)[..., None], second.transpose(1, 0, 2)[:, :, None]
    # A block of the inner axis at a time, so that the whole product never has to fit in memory.
    step = max(1, _BLOCK // join.size)
    merge = np.maximum if join.maximise else np.logaddexp
    result = None
    for start in range(0, len(first), step):
        terms = first[start : start + step] + second[start : start + step]
        block = terms[0] if len(terms) == 1 else reduce(terms, axis=0)
        result = block if result is None else merge(result, block, out=result)
    assert result is not None
    return aligned(result.reshape(layout.shape), layout.scope, join.scope)


def _log_sum(logs: Array, axis: int | Scope, keepdims: bool = False) -> Array:
    peak = np.maximum(logs.max(axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        summed: Array = np.log(np.exp(logs - peak).sum(axis, keepdims=True)) + peak
    return summed if keepdims else summed.squeeze(axis)


def aligned(array: Array, scope: Sequence[int], wanted: Sequence[int]) -> Array:
    """The array with its axes in the order `wanted`, and an axis of length 1 for each variable it lacks."""
    if scope == wanted:
        return array
    order = [scope.index(variable) for variable in wanted if variable in scope]
    index = [slice(None) if variable in scope else None for variable in wanted]
    return array.transpose(order)[(*index, ...)]

"""Expressions with their names resolved. `text` is how each part was understood, and has no say in equality."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal

from bnkit.engine.numbers import Numbers

Type = Literal["number", "condition", "word"]


@dataclass(frozen=True, slots=True)
class Constant:
    """An exact number, a truth, or the name of a state."""

    value: Fraction | bool | str
    type: Type
    text: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Reference:
    """The value of a variable: a number if its states are numbers, else a word."""

    variable: int
    type: Type
    text: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class InState:
    """The condition that a variable is in one of these states."""

    variable: int
    states: tuple[int, ...]
    text: str = field(default="", compare=False)
    type: Type = "condition"


@dataclass(frozen=True, slots=True, eq=False)
class Lookup:
    """Numbers with an axis for each of the variables: a utility's table, or an inexact constant."""

    variables: tuple[int, ...]
    values: Numbers
    text: str = ""
    type: Type = "number"


@dataclass(frozen=True, slots=True)
class Apply:
    """An operator or function. Those in `CHAINS` take any number of arguments."""

    operator: str
    arguments: tuple[Expression, ...]
    type: Type
    text: str = field(default="", compare=False)


Expression = Constant | Reference | InState | Lookup | Apply

# These can be worked out one argument at a time, so a long one need never be one table.
CHAINS = frozenset({"+", "*", "and", "or", "min", "max"})


def leaves(expression: Expression) -> Iterator[Expression]:
    waiting = [expression]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Apply):
            waiting += reversed(part.arguments)
        else:
            yield part


def variables_in(*expressions: Expression) -> tuple[int, ...]:
    """In order of first mention."""
    found: dict[int, None] = {}
    for expression in expressions:
        for leaf in leaves(expression):
            if isinstance(leaf, Reference | InState):
                found[leaf.variable] = None
            elif isinstance(leaf, Lookup):
                found.update(dict.fromkeys(leaf.variables))
    return tuple(found)


def renumbered(expression: Expression, number: Callable[[int], int]) -> Expression:
    if isinstance(expression, Apply):
        arguments = tuple(renumbered(argument, number) for argument in expression.arguments)
        return Apply(expression.operator, arguments, expression.type, expression.text)
    if isinstance(expression, Reference | InState):
        return replace(expression, variable=number(expression.variable))
    if isinstance(expression, Lookup) and expression.variables:
        return replace(expression, variables=tuple(map(number, expression.variables)))
    return expression


def chain(operator: str, members: Sequence[Expression], text: str) -> Expression:
    """An operator over any number of members; with none, the value that changes nothing."""
    kind: Type = "condition" if operator in ("and", "or") else "number"
    if not members:
        return Constant(operator == "and" if kind == "condition" else Fraction(0), kind, text)
    return Apply(operator, tuple(members), kind, text)

"""A question with its names resolved."""

from __future__ import annotations

from typing import NamedTuple

from bnkit.engine.numbers import Numbers
from bnkit.model.expression import Expression


class Observation(NamedTuple):
    variable: int
    state: int
    text: str


class Intervention(NamedTuple):
    variable: int
    state: int
    text: str


class Condition(NamedTuple):
    """Any finding that is more than one variable in one state."""

    condition: Expression
    text: str


class Uncertain(NamedTuple):
    """A number for each state: likelihoods, or with `jeffrey` the variable's new marginal."""

    variable: int
    weights: Numbers
    jeffrey: bool
    text: str


Finding = Observation | Intervention | Condition | Uncertain


class Ask(NamedTuple):
    """One `P`, `odds`, `dist`, `E`, `Var`, `MAP`, `MPE`, `best` or `independent`.

    A `P` or `odds` has one target, a condition. A `P` that was asked of anything else is a `dist`.
    For `independent`, `known` holds the variables after the bar.
    """

    kind: str
    targets: tuple[Expression, ...]
    findings: tuple[Finding, ...]
    text: str
    known: tuple[int, ...] = ()


class Question(NamedTuple):
    """`arithmetic` joins the answers, which it refers to as variables 0, 1, …; it is None for a lone ask."""

    typed: str
    text: str
    asks: tuple[Ask, ...]
    arithmetic: Expression | None = None

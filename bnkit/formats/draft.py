"""What the readers of other programs' files share: nodes are declared, given tables, and become a `Scenario`.

A reader knows only its syntax and its table order. Sums, cycles and repeated states are left to `build`.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnkit.engine.rational import Array
from bnkit.errors import Error, InvalidNetwork, Location, nearest
from bnkit.language.declarations import literal_name
from bnkit.language.evaluate import require_table
from bnkit.language.faults import blaming
from bnkit.model.literals import UNSIGNED
from bnkit.model.scenario import Definition, Dense, Kind, Rule, Scenario
from bnkit.model.text import Source, locate, part_of, placed

UNDECODED = re.compile("[\udc80-\udcff]")
_NUMBER = re.compile(rf"[-+]?{UNSIGNED}")
_NOT_ZERO = re.compile(r"[-+0.]*[1-9]")
_COUNT = re.compile(r"[0-9]{1,18}")


class _Offset(NamedTuple):
    """A mark whose line is worked out only if an error asks for it."""

    draft: Draft
    at: int

    @property
    def line(self) -> int:
        return bisect_right(self.draft.line_starts, self.at) - 1

    @property
    def column(self) -> int:
        return self.at - self.draft.line_starts[self.line]


def fault(problem: str, place: object, fix: str = "") -> Error:
    """`place` is some placed text, or a collection that starts with some."""
    return InvalidNetwork(problem, locate(place), fix)


def unsupported(what: str, place: object) -> Error:
    return fault(f"{what}, which bnkit does not support", place, "It reads networks of discrete tables.")


def prose(*parts: str) -> str:
    """A description, in which a byte that is not UTF-8 shows as U+FFFD."""
    return UNDECODED.sub("\ufffd", "\n".join(dict.fromkeys(filter(None, map(str.strip, parts)))))


def count_of(word: str, place: object) -> int:
    if not _COUNT.fullmatch(word):
        raise fault(f"'{word[:40]}' stands where a whole number should be", place)
    return int(word)


def doubles(words: Sequence[str], name: str, place: object) -> Array:
    """The words as numbers. Python's `float` also takes nan, 1_0 and 1e-999, so a doubt gets a second look."""
    joined = "".join(words)
    try:
        values = np.fromiter(map(float, words), float, len(words))
        if joined.isascii() and not any(sign in joined for sign in "_nNeE"):
            return values
    except ValueError:
        values = np.zeros(len(words))
    for word in dict.fromkeys(words):
        if not _NUMBER.fullmatch(word):
            raise fault(f"{name}: '{word[:40]}' stands where a number should be", place)
        if math.isinf(float(word)) or (not float(word) and _NOT_ZERO.match(word)):
            raise fault(f"{name}: {word[:40]} is beyond the range of a double", place)
    return values


class Draft:
    """A network that is being read. Names are placed text, so that every error has its line."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.content = source.content
        self.nodes: dict[str, Definition] = {}
        self.notes: list[str] = []
        self._defined: set[str] = set()

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", self.content))]

    def text(self, value: str, at: int) -> str:
        """The value, placed at an offset in the file."""
        return placed(value, self.source, _Offset(self, at))

    def unexpected(self, at: int, wanted: str) -> Error:
        rest = self.content[at:].lstrip()
        if not rest:
            end = self.text("", len(self.content.rstrip()))
            return fault(f"the file ends where {wanted} should be", end, "It may have been cut off.")
        return fault(f"expected {wanted} here", self.text("", len(self.content) - len(rest)))

    def declare(self, name: str, states: Sequence[str], kind: Kind = "chance", description: str = "") -> None:
        if UNDECODED.search(name + "".join(states)):
            problem = f"{prose(name)}: its name or a state holds a byte that is not UTF-8"
            raise fault(problem, name, "Save the file as UTF-8.")
        if not name.strip() or not all(map(str.strip, states)):
            raise fault(f"{name}: a state has no name" if name.strip() else "this node has no name", name)
        if name in self.nodes:
            raise fault(f"'{name}' is defined twice", name)
        if not states and kind != "utility":
            raise fault(f"{name}: has no states", name)
        own = None if kind == "utility" else tuple(states)
        self.nodes[name] = Definition(name, kind, own, description=description and prose(description))

    def node(self, name: str, place: object) -> Definition:
        if name not in self.nodes:
            raise fault(f"there is no node '{prose(name)}'", place, nearest(name, self.nodes))
        return self.nodes[name]

    def states(self, name: str, place: object) -> Sequence[str]:
        states = self.node(name, place).states
        if states is None:
            raise unsupported(f"{place}: has the utility {name} as a parent", place)
        return states

    def shape(self, name: str, parents: Sequence[str]) -> list[int]:
        """The axes of a node's table: each parent's, then its own unless it is a utility."""
        own = self.node(name, name).states
        shape = [len(self.states(parent, name)) for parent in parents] + ([] if own is None else [len(own)])
        with blaming(name, []):
            require_table(shape)
        return shape

    def cells(self, name: str, words: Sequence[str], shape: Sequence[int], place: object = None) -> Array:
        values = doubles(words, name, place or name)
        if values.size != math.prod(shape):
            raise fault(f"{name}: has {values.size} number(s), not {math.prod(shape)}", place or name)
        return values.reshape(shape)

    def define(self, name: str, parents: Sequence[str], rule: Rule | None) -> None:
        """From here on the node's place is that of its table. A decision has no rule, and knows its parents."""
        _, kind, states, _, _, description, _ = self.node(name, name)
        if name in self._defined:
            raise fault(f"{name}: has a second table", name)
        if len(set(parents)) < len(parents):
            raise fault(f"{name}: a parent is listed twice", name)
        if kind == "decision":
            self.shape(name, ())
            for parent in parents:
                self.states(parent, name)
        self._defined.add(name)
        self.nodes[name] = Definition(name, kind, states, tuple(parents), rule, description)

    def table(self, name: str, parents: Sequence[str], words: Sequence[str], own_first: bool = False) -> None:
        """The last parent changes fastest. The node's own state is faster still, or with `own_first` slowest."""
        shape = self.shape(name, parents)
        if own_first:
            cells = np.moveaxis(self.cells(name, words, shape[-1:] + shape[:-1]), 0, -1)
        else:
            cells = self.cells(name, words, shape)
        self.define(name, parents, Dense(cells))

    def function(self, name: str, parents: Sequence[str], outcomes: Sequence[str]) -> None:
        """A deterministic node, from its state for each combination of the parents' states."""
        shape, states = self.shape(name, parents), self.states(name, name)
        positions = {state: position for position, state in enumerate(states)}
        if len(outcomes) != math.prod(shape[:-1]):
            raise fault(f"{name}: has {len(outcomes)} outcome(s), not {math.prod(shape[:-1])}", name)
        for outcome in outcomes:
            if outcome not in positions:
                raise fault(f"{name}: has no state '{outcome}'", name, nearest(outcome, states, "Its states"))
        chosen = np.array([positions[outcome] for outcome in outcomes]).reshape(*shape[:-1], 1)
        self.define(name, parents, Dense((chosen == np.arange(len(states))).astype(float)))

    def scenario(self, title: str = "", description: str = "") -> Scenario:
        if not self.nodes:
            raise InvalidNetwork("there is no network in this file", Location(self.source.name, 1))
        for name, node in self.nodes.items():
            if node.rule is None and node.kind != "decision":
                raise fault(f"{name}: has no table", name, "The file may have been cut off.")
        return Scenario(
            tuple(map(_taken_literally, self.nodes.values())),
            title="" if title.casefold() == "unknown" else prose(title),
            description=prose(description),
            file=self.source.name,
            notes=tuple(f"{self.source.name}: {note}" for note in self.notes),
        )


def _taken_literally(node: Definition) -> Definition:
    """Beside a `Dense` table a name is never a repeat. Any other needs quotes if it looks like one."""
    return (
        node
        if isinstance(node.rule, Dense)
        else node._replace(name=part_of(node.name, literal_name(node.name)))
    )


def without_comments(content: str, comment_or_string: re.Pattern[str]) -> str:
    """Comments become spaces, so offsets stay as they are. The pattern's first group is a string."""
    return comment_or_string.sub(lambda match: match[1] or " " * len(match[0]), content)

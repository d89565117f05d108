"""Which column is which variable, and which state each cell names.

Headings and cells match as names do in a question: whatever their letter case, and numbers by value.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnkit.data.cells import Column, Entries
from bnkit.data.write import unguarded
from bnkit.errors import InvalidQuery, Location, TooLarge, listing, nearest, printable
from bnkit.inference.batched import EMPTY
from bnkit.language.names import names_of
from bnkit.model.labels import label_advice
from bnkit.model.literals import literal, number_text
from bnkit.model.network import Network, Variable
from bnkit.model.states import States
from bnkit.model.text import folded
from bnkit.numeric.array import Array
from bnkit.numeric.rational import Rational

UNKNOWN = -2
# Looking a number up in a range takes a pass over the range, so past this many it is spelt out once.
_FEW_LOOKUPS = 20
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{2}0")
_STATE_INDEX = re.compile(r"#([0-9]{1,9})")


class Matching(NamedTuple):
    """`places` has the position of each variable's column. The other fields name columns, in their order."""

    places: Mapping[int, int]
    matched: Mapping[str, str]
    unmatched: tuple[str, ...]


def variable_named(network: Network, heading: str) -> int | None:
    """The variable that a heading names, if it names exactly one.

    >>> variable_named(bnkit.load("taxi"), "Witness")
    1
    """
    for name in (unguarded(heading), heading, heading.strip()):
        found = [one for one in names_of(network).declared.matches(name) if one in network.index]
        if len(found) == 1:
            return network.index[found[0]]
    return None


def steps_named(network: Network, heading: str) -> Sequence[int]:
    """The variables of the repeat over one index that a heading names: `wear(1)`, `wear(2)` and on for `wear`."""
    return network.cached(_repeats).get(folded(heading), ())


def _repeats(network: Network) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for number, variable in enumerate(network.variables):
        if variable.origin and variable.origin.stem and len(variable.origin.index) == 1:
            found.setdefault(folded(variable.origin.stem), []).append(number)
    return found


def place_named(headings: Sequence[str], name: object, purpose: str, file: str) -> int:
    """The position of the column that an option names. `purpose` ends the error if there is none.

    >>> place_named(["night", "Freq"], "freq", "to take weights from", "")
    1
    """
    named = [place for place, heading in enumerate(headings) if folded(heading) == folded(str(name))]
    named = [place for place in named if headings[place] == str(name)] or named
    if not named:
        fix = nearest(str(name), headings, "The columns")
        raise InvalidQuery(f"there is no column '{name}' {purpose}", Location(file), fix)
    if len(named) > 1:
        raise InvalidQuery(f"two columns are called '{name}'", Location(file), "Rename one of them.")
    return named[0]


def match(network: Network, headings: Sequence[str], file: str = "") -> Matching:
    """Find each variable's column. Of two that name the same variable, the one that is spelt exactly wins.

    >>> match(bnkit.load("taxi"), ["night", "Witness"])
    Matching(places={1: 1}, matched={'Witness': 'witness'}, unmatched=('night',))
    """
    claims: dict[int, list[int]] = {}
    for place, heading in enumerate(headings):
        if (variable := variable_named(network, heading)) is not None:
            claims.setdefault(variable, []).append(place)
    if not claims:
        raise no_match(network, headings, file)
    places = {}
    for variable, rivals in claims.items():
        name = network.variables[variable].name
        best = [place for place in rivals if headings[place] == name] or rivals
        if len(best) > 1:
            problem = f"columns {best[0] + 1} and {best[1] + 1} are both the variable {name}"
            raise InvalidQuery(problem, Location(file), "Rename or remove one of them.")
        places[variable] = best[0]
    taken = set(places.values())
    return Matching(
        places,
        {headings[place]: network.variables[variable].name for variable, place in places.items()},
        tuple(heading for place, heading in enumerate(headings) if place not in taken),
    )


def no_match(
    network: Network, headings: Sequence[str], file: str, besides: Collection[int] = ()
) -> InvalidQuery:
    """The error for a table with no column for any variable, `besides` the targets."""
    other = " other than a target" if besides else ""
    names = [name for name, variable in network.index.items() if variable not in besides]
    definitions = network.scenario.definitions
    guesses = (label_advice(heading, definitions) or nearest(heading, names) for heading in headings[:20])
    guess = next(filter(None, guesses), "")
    return InvalidQuery(
        f"no column is named after a variable{other}; "
        f"the columns are: {listing(heading[:40] for heading in headings) or 'none'}",
        Location(file),
        f"{guess} The variables: {listing(names)}.".strip(),
    )


class Spelling(NamedTuple):
    """How a table's cells are written. `missing` are the user's markers of an unobserved cell.

    `guarded` says that cells may have been through `spreadsheet_safe`. Netica's and Hugin's files have `marks` of
    their own, which give way to a state of that name; they may also give a state by its label, or as `#0`.
    """

    missing: States = States(())
    guarded: bool = False
    marks: Sequence[str] = ()

    def empty(self, entries: Entries) -> Array:
        """Which entries mean that nothing was observed, whatever the variable."""
        words = [word.lower() for word in (*self.missing, *self.marks)]
        found = entries.among(["", *words])
        numbers = [float(number.value) for number in map(literal, self.missing) if number]
        return found | np.isin(entries.numbers, numbers) if numbers else found


@dataclass(frozen=True)
class StateReader:
    """Reads one variable's cells."""

    variable: Variable
    spelling: Spelling

    def positions(self, column: Column) -> Array:
        """Each cell's state, `EMPTY` or `UNKNOWN`."""
        states, entries = self.variable.states, column.entries
        found = np.full(len(entries), -1, np.min_scalar_type(-len(states) - 2))
        # A state's name comes before a number in an interval.
        numbered = states.stated and any(map(literal, states))
        if states.intervals and not numbered:
            found[:] = states.intervals.locate(entries.numbers)
            if self.spelling.missing:
                found[self.spelling.empty(entries)] = -1
        others = np.flatnonzero(found < 0)
        texts = entries.texts(others if len(others) < len(entries) else None)
        different = set(texts)
        places = {text: self.position(text, len(different) > _FEW_LOOKUPS) for text in different}
        found[others] = [places[text] for text in texts]
        return found.take(column.places)

    def complaint(self, text: str) -> str:
        """Why this cell is `UNKNOWN`."""
        name, states, bare = self.variable.name, self.variable.states, text.strip()
        if _ambiguous(bare, states):
            return f"{name}: the point in '{bare}' could mark decimals or thousands"
        if states.intervals and re.fullmatch(r"[-+]?[0-9]{1,3}[.,][0-9]{3}", bare) and "," in bare:
            return f"{name}: the comma in '{bare}' could mark decimals or thousands"
        if states.intervals and re.fullmatch(r"[-+]?[0-9.,]{1,40}(e[-+]?[0-9]{1,3})?", bare):
            return f"{name} has no interval that holds {bare}"
        return f"{name} has no state '{printable(text[:100])}'"

    def position(self, text: str, many: bool = False) -> int:
        """One cell's state, `EMPTY` or `UNKNOWN`. `many` says that many more will be looked up."""
        states, bare = self.variable.states, text.strip()
        missing, guarded, marks = self.spelling
        # A number with too many digits to read is no state either.
        with suppress(TooLarge):
            if missing and missing.find(bare) is not None:
                return EMPTY
            if not bare:
                return states.positions.get(text, EMPTY) if text else EMPTY
            if _ambiguous(bare, states):
                return UNKNOWN
            if many and states.computed and isinstance(states.values, Rational):
                if number := literal(unguarded(bare)):
                    return self._spelt.get(number_text(number.value), UNKNOWN)
            else:
                for name in dict.fromkeys((unguarded(text) if guarded else text, text, bare)):
                    if (position := states.recorded(name)) is not None:
                        return position
        return self._in_dialect(bare) if marks else UNKNOWN

    def _in_dialect(self, text: str) -> int:
        states = self.variable.states
        if text.upper() in self.spelling.marks:
            return EMPTY
        if (index := _STATE_INDEX.fullmatch(text)) and int(index[1]) < len(states):
            return int(index[1])
        labelled = [] if states.computed else [at for at, label in enumerate(states.labels) if label == text]
        return labelled[0] if len(labelled) == 1 else UNKNOWN

    @cached_property
    def _spelt(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.variable.states)}


def _ambiguous(text: str, states: States) -> bool:
    """Whether a number such as 1.000 is spelt as no state is, and could stand for two."""
    if not _THOUSANDS.fullmatch(text) or text in states.positions:
        return False
    return states.find(text) is not None and states.find(text.replace(".", "")) is not None


def markers(missing: object) -> States:
    """One marker of an empty cell or several. They match as states do, so `-999` is also `-999.0`.

    >>> list(markers(["?", -999]))
    ['?', '-999']
    """
    several = missing if isinstance(missing, Collection) and not isinstance(missing, str) else [missing]
    return States(tuple(dict.fromkeys(str(marker).strip() for marker in several if marker is not None)))

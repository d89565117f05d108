"""The values of a scenario's parameters, which may be formulas over each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter

from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.errors import Error, InvalidNetwork, InvalidQuery, nearest, raise_all
from bnkit.language.faults import blaming
from bnkit.language.names import Names, Spellings
from bnkit.language.resolve import Resolver
from bnkit.language.syntax import Node
from bnkit.model.literals import fraction_text
from bnkit.model.scenario import Scenario
from bnkit.model.text import locate


def checked_settings(scenario: Scenario, settings: Mapping[str, object]) -> dict[str, str]:
    """The settings as text, under the parameters' own spellings."""
    known, checked = Spellings(scenario.parameters), {}
    for name, value in settings.items():
        matches = known.matches(name)
        if len(matches) != 1:
            fix = nearest(name, scenario.parameters, "The parameters") or "This scenario has no parameters."
            raise InvalidQuery(f"there is no parameter '{name}'", locate(name), fix)
        text = (
            fraction_text(value)
            if isinstance(value, Fraction)
            else value
            if isinstance(value, str)
            else str(value)
        )
        checked[str(matches[0])] = text
    return checked


def parameter_values(scenario: Scenario, settings: Mapping[str, str]) -> dict[str, Numbers]:
    texts = {**scenario.parameters, **settings}
    values: dict[str, Numbers] = dict.fromkeys(map(str, texts), numbers.ONE)
    names = Names(values)
    errors: list[Error] = []
    needs: dict[str, list[str]] = {}
    for name, text in texts.items():
        with blaming(name, errors):
            mentioned = _words(Resolver(text, names).root())
            needs[name] = [match for word in mentioned for match in names.declared.matches(word)]
    raise_all(errors)
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        loop = cycle.args[1]
        raise InvalidNetwork(
            "parameters defined by each other: " + " → ".join(loop), locate(texts[loop[0]])
        ) from None
    for name in order:
        with blaming(name, errors):
            resolver = Resolver(texts[name], names)
            values[name] = resolver.constant(resolver.root())
    raise_all(errors)
    return values


def _words(node: Node) -> Iterator[str]:
    if node.kind in ("name", "quoted"):
        yield node.text
    for part in node.parts:
        yield from _words(part)

"""Which parameters a scenario uses where. The resolver itself says so, by looking them up."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from bnkit.engine.numbers import Numbers
from bnkit.language.declarations import declared_states, instances_of
from bnkit.language.formulas import Formulas, resolve_formulas, resolve_given
from bnkit.language.names import Names, names_of
from bnkit.language.resolve import Resolver
from bnkit.model.network import Network, reachable
from bnkit.model.scenario import Definition, Rule

T = TypeVar("T")


class _Watched(dict[str, Numbers]):
    read: set[str]

    def __getitem__(self, name: str) -> Numbers:
        self.read.add(name)
        return super().__getitem__(name)


class Mentions:
    """One thread at a time may use it."""

    def __init__(self, network: Network) -> None:
        self.network, self.watched = network, _Watched(network.parameters)
        self.names = replace(names_of(network), parameters=self.watched, remembered={})
        self.constants = Names(self.watched)
        instances, self._in_repeats = self.during(
            partial(instances_of, network.scenario.definitions, self.constants)
        )
        self.instances = {str(instance.name): instance for instance in instances}
        self._places = {id(one): place for place, one in enumerate(network.scenario.definitions)}

    def place(self, definition: Definition | None) -> int:
        """Where it stands among the scenario's definitions."""
        return self._places[id(definition)]

    def during(self, work: Callable[[], T]) -> tuple[T, set[str]]:
        """What the work gives, and the parameters that it read."""
        self.watched.read = set()
        self.names.remembered.clear()
        return work(), self.watched.read

    def formulas(self, name: str, rule: Rule | None = None) -> tuple[Formulas, set[str]]:
        """The formulas of a variable or utility, or of another rule in its place, and their parameters."""
        _, definition, indices = self.instances[name]
        number = self.network.index.get(name)
        states = None if number is None else self.network.variables[number].states
        definition = definition._replace(rule=rule or definition.rule)
        return self.during(partial(resolve_formulas, definition, states, self.names, indices))

    @cached_property
    def sources(self) -> dict[str, set[str]]:
        """Each parameter, and those that it is worked out from."""
        texts = {**self.network.scenario.parameters, **self.network.settings}
        names = list(self.network.parameters)
        places = {name: place for place, name in enumerate(names)}
        resolvers = (Resolver(texts[name], self.constants) for name in names)
        links = [
            [places[read] for read in self.during(partial(one.constant, one.root()))[1]] for one in resolvers
        ]
        return {name: {names[one] for one in reachable(links, [place])} for name, place in places.items()}

    def with_sources(self, parameters: Iterable[str]) -> set[str]:
        return {source for name in parameters for source in self.sources[name]}

    @cached_property
    def users(self) -> dict[str, set[int]]:
        """The places of the definitions that each parameter goes into."""
        # The instances of a repeat name the same parameters, so one will do.
        names = {self.place(instance.definition): name for name, instance in self.instances.items()}
        found: dict[str, set[int]] = {}
        for definition, name in names.items():
            _, written, indices = self.instances[name]
            _, in_given = self.during(partial(resolve_given, written, self.names, indices))
            for parameter in self.with_sources(in_given | self.formulas(name)[1]):
                found.setdefault(parameter, set()).add(definition)
        return found

    @cached_property
    def definition_parents(self) -> list[set[int]]:
        """The arrows between definitions, by their places."""
        variables = self.network.variables
        found: list[set[int]] = [set() for _ in self.network.scenario.definitions]
        for variable in (variables[one] for one in self.network.index.values()):
            found[self.place(variable.definition)].update(
                self.place(variables[one].definition) for one in variable.parents
            )
        return found

    @cached_property
    def structural(self) -> set[str]:
        """The parameters that set states or repeats."""
        ranged = {
            id(one.definition): one
            for one in self.instances.values()
            if isinstance(one.definition.states, str)
        }
        _, read = self.during(lambda: [declared_states(one, self.constants) for one in ranged.values()])
        return self.with_sources(read | self._in_repeats)

"""Random networks, and their answers by brute force over fractions. None of it uses bnkit."""

import json
from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple


class Node(NamedTuple):
    """`rows` maps the parents' states to the probabilities of `states`."""

    name: str
    states: tuple
    parents: tuple
    rows: dict


def random_nodes(random, most=6, zeros=True, numeric=False):
    """Parents come first. There are zeros, ties, one-state variables and often several pieces."""
    nodes = []
    for number in range(random.randint(1, most)):
        count = random.choice((1, 2, 2, 2, 3, 3))
        states = tuple(str(state) if numeric else f"{'abc'[state]}{number}" for state in range(count))
        parents = random.sample(nodes, random.randint(0, min(3, number)))
        rows = {}
        for key in product(*(parent.states for parent in parents)):
            weights = [random.choice((0, 1, 1, 2, 5) if zeros else (1, 2, 3, 7)) for _ in states]
            weights[random.randrange(count)] += not any(weights)
            rows[key] = [Fraction(weight, sum(weights)) for weight in weights]
        nodes.append(Node(f"v{number}", states, tuple(parent.name for parent in parents), rows))
    return nodes


def random_evidence(random, nodes, most=3):
    chosen = random.sample(nodes, random.randint(0, min(most, len(nodes))))
    return {node.name: random.choice(node.states) for node in chosen}


def as_yaml(nodes):
    """A scenario file, written as JSON."""
    variables = {}
    for node in nodes:
        rows = {", ".join(key): [str(cell) for cell in row] for key, row in node.rows.items()}
        given = {"given": node.parents} if node.parents else {}
        variables[node.name] = {"states": node.states, **given, "table": rows if node.parents else rows[""]}
    return json.dumps({"variables": variables}, indent=1)


def worlds(nodes, evidence=None, do=None):
    """Every full assignment that agrees with the evidence, with its probability under the interventions."""
    fixed = {**(evidence or {})}
    for states in product(*(node.states for node in nodes)):
        world = {node.name: state for node, state in zip(nodes, states, strict=True)}
        if all(world[name] == state for name, state in (*fixed.items(), *(do or {}).items())):
            cells = (
                node.rows[tuple(world[parent] for parent in node.parents)][
                    node.states.index(world[node.name])
                ]
                for node in nodes
                if node.name not in (do or {})
            )
            yield world, prod(cells, start=Fraction(1))


def distribution(weighted, value):
    """The distribution of `value(world)` over weighted worlds, or None if they have no weight."""
    totals = {}
    for world, weight in weighted:
        totals[value(world)] = totals.get(value(world), 0) + weight
    whole = sum(totals.values())
    return {key: weight / whole for key, weight in totals.items()} if whole else None

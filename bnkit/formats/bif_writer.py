"""BIF with labelled rows, which no reader can take in the wrong order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

from bnkit.formats.plain import PlainNode, Rules, plain
from bnkit.formats.spellings import KEY
from bnkit.formats.written import Written
from bnkit.model.network import Network

_NO_KEYWORD = r"(?!(?:network|variable|probability|property|type|discrete|default|table)$)"
_WORD = _NO_KEYWORD + r"[A-Za-z_][A-Za-z0-9_]*"
_RULES = Rules("BIF", _WORD, rf"{_WORD}|0|[1-9][0-9]{{0,8}}", decisions=False)
# BIF has no escapes, and a property runs to its semicolon.
_STAND_INS = str.maketrans('";{}\\', "',()/")


def write(network: Network) -> Written:
    model = plain(network, _RULES)
    states = {node.name: node.states for node in model.nodes}
    name = model.name if re.fullmatch(_WORD, model.name) else "unknown"
    header = [f"network {name} {{", *_properties(description=model.description), "}"]
    # Outside a block of their own, pgmpy takes these words for the start of one, even in quotes.
    lines = [line.replace("variable", "Variable").replace("probability", "Probability") for line in header]
    for node in model.nodes:
        lines += [
            f"variable {node.name} {{",
            f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};",
            *_properties(
                label=node.label * (node.label != node.name),
                description=node.description,
                **{KEY: node.record},
            ),
            "}",
        ]
    for node in model.nodes:
        lines += _probability(node, [states[parent] for parent in node.parents])
    return Written("\n".join(lines) + "\n", model.notes)


def _properties(**texts: str) -> list[str]:
    return [
        f'  property {key} = "{" ".join(text.translate(_STAND_INS).split())}";'
        for key, text in texts.items()
        if text
    ]


def _probability(node: PlainNode, parents: Sequence[Sequence[str]]) -> Iterator[str]:
    given = f" | {', '.join(node.parents)}" if parents else ""
    yield f"probability ( {node.name}{given} ) {{"
    for key, row in zip(product(*parents), node.rows(", "), strict=True):
        yield f"  ({', '.join(key)}) {row};" if parents else f"  table {row};"
    yield "}"

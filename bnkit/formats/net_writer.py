"""Hugin's NET language."""

from __future__ import annotations

import math
from collections.abc import Iterator

from bnkit.formats.plain import PlainNode, Rules, plain
from bnkit.formats.spellings import KEY
from bnkit.formats.written import Written
from bnkit.model.network import Network

_NO_KEYWORD = (
    r"(?!(?:net|node|decision|utility|potential|discrete|continuous|function|class|instance|data|states)$)"
)
_RULES = Rules("NET", _NO_KEYWORD + r"[A-Za-z_][A-Za-z0-9_]*", r'[^"\\\x00-\x1f\ud800-\udfff]+')
_KEYWORDS = {"chance": "node", "decision": "decision", "utility": "utility"}
# aGrUM ends a string at any double quote, even an escaped one.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': "'", "\n": "\\n"})


def write(network: Network) -> Written:
    model = plain(network, _RULES)
    layout = model.layout()
    rows = max(row for _, row in layout.values())
    lines = [
        "net",
        "{",
        "    node_size = (120 40);",
        *_texts(label=model.title, HR_Desc=model.description),
        "}",
    ]
    for node in model.nodes:
        column, row = layout[node.name]
        lines += ["", f"{_KEYWORDS[node.kind]} {node.name}", "{"]
        if node.states:
            lines.append(f"    states = ({' '.join(map(_string, node.states))});")
        # Hugin's y runs upwards.
        lines.append(f"    position = ({40 + 160 * column} {40 + 100 * (rows - row)});")
        lines += [*_texts(label=node.label, HR_Desc=node.description, **{KEY: node.record}), "}"]
    for node in model.nodes:
        given = f" | {' '.join(node.parents)}" if node.parents else ""
        data = [] if node.kind == "decision" else ["    data = " + "\n        ".join(_nested(node)) + ";"]
        lines += ["", f"potential ({node.name}{given})", "{", *data, "}"]
    return Written("\n".join(lines) + "\n", model.notes)


def _string(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _texts(**texts: str) -> list[str]:
    return [f"    {key} = {_string(text)};" for key, text in texts.items() if text]


def _nested(node: PlainNode) -> Iterator[str]:
    """A line for each row, with a pair of brackets for each axis."""
    outer = node.cells.shape[:-1]
    spans = [math.prod(outer[axis:]) for axis in range(len(outer) + 1)]
    for at, row in enumerate(node.rows()):
        opened, closed = (sum(edge % span == 0 for span in spans) for edge in (at, at + 1))
        yield f"{'(' * opened} {row} {')' * closed}"

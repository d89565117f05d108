"""Hugin's NET language, which SamIam, GeNIe, UnBBayes, bnlearn and aGrUM also write."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bnkit.engine.rational import Array
from bnkit.errors import listing
from bnkit.formats.braces import Block, read_blocks
from bnkit.formats.draft import Draft, fault, unsupported
from bnkit.formats.spellings import KEY
from bnkit.formats.written import decimal, rounded_only
from bnkit.model.scenario import Dense, Kind, Scenario
from bnkit.model.text import Source, part_of

_KINDS: dict[str, Kind] = {
    "node": "chance",
    "discrete node": "chance",
    "decision": "decision",
    "discrete decision": "decision",
    "utility": "utility",
}
_POTENTIAL = re.compile(r"potential\s*\(\s*([^\s|()]+)\s*(?:\|([^|()]*))?\)")
# Old aGrUM lists the rows against the format's order. Its comments on the first two rows give that away.
_FIRST_PARENT_FASTEST = re.compile(r"\| *+(\w++) ++\w[\w ]*+\)[^%;|]*+% \1=(\S++)[^%;|]*+% \1=(?!\2\s)")


def read(source: Source) -> Scenario:
    draft = Draft(source)
    blocks = read_blocks(draft, r"%[^\r\n]*", ("states", "data"))
    header = Block("", {}, [])
    if len(blocks) == 1 and blocks[0].head.split()[0] == "class":
        header, blocks = blocks[0], blocks[0].blocks
    potentials = []
    for block in blocks:
        if block.blocks:
            raise fault(f"{block.head}: holds another block", block.blocks[0].head, "A '}' may be missing.")
        if block.head == "net":
            header = block
        elif block.head.startswith("potential"):
            potentials.append(block)
        else:
            _node(draft, block)
    backwards = header.text("software").startswith("aGrUM") and bool(
        _FIRST_PARENT_FASTEST.search(draft.content)
    )
    weighted = [
        name for name, weights in (_potential(draft, one, backwards) for one in potentials) if weights
    ]
    if weighted:
        draft.notes.append(f"rows that do not sum to 1 are weights, as in Hugin: see {listing(weighted)}")
    for name in draft.undefined():
        raise fault(f"{name}: has no potential", name, "The file may have been cut off.")
    return draft.scenario(header.text("label") or header.text("name"), header.text("hr_desc"))


def _node(draft: Draft, block: Block) -> None:
    *words, name = block.head.split()
    keyword = " ".join(words)
    if words[:1] == ["instance"]:
        raise unsupported(f"{block.head}: is an instance of another network", block.head)
    if {"continuous", "function", "temporal"} & set(words):
        raise unsupported(f"{name}: is a {keyword.removesuffix(' node')} node", block.head)
    if keyword not in _KINDS:
        raise fault("expected net, node, decision, utility or potential here", block.head)
    name = part_of(block.head, name)
    draft.declare(name, _states(block), _KINDS[keyword], block.text("label"), block.text("hr_desc"))
    draft.spellings[name] = block.text(KEY)


def _states(block: Block) -> Sequence[str]:
    """Labels may be empty. Then a state goes by its value, its interval or its position."""
    labels, values, subtype = block.items("states"), block.items("state_values"), block.text("subtype")
    if labels and all(map(str.strip, labels)):
        return labels
    if subtype == "interval":
        values = [f"{low} to {high}" for low, high in pairwise(values)]
    elif subtype == "boolean":
        values = ["false", "true"]
    if values and len(labels) in (0, len(values)):
        return values
    return [label.strip() or str(position) for position, label in enumerate(labels)]


def _potential(draft: Draft, block: Block, backwards: bool) -> tuple[str, bool]:
    """The node's name, and whether its rows are weights. Beside a table, an expression is only its origin."""
    head = _POTENTIAL.fullmatch(block.head)
    if not head:
        raise fault("expected one node and its parents: potential (child | a b)", block.head)
    name, parents = part_of(block.head, head[1]), (head[2] or "").replace(",", " ").split()
    parents = parents[::-1] if backwards else parents
    kind, shape = draft.node(name, name).kind, draft.shape(name, parents)
    if kind == "decision":
        draft.define(name, parents, None)
        return name, False
    if "data" in block.fields:
        cells = draft.cells(name, block.items("data"), shape)
    elif block.items("model_data"):
        raise unsupported(f"{name}: has an expression (model_data) and no table", name)
    elif block.fields.keys() - {"model_nodes", "model_data", "samples_per_interval", "experience", "fading"}:
        raise fault(f"{name}: its potential has no data", name)
    else:
        cells = np.full(shape, float(kind == "chance"))
    weights = kind == "chance" and _are_weights(name, cells)
    draft.define(name, parents, Dense(cells, math.inf) if weights else Dense(cells))
    return name, weights


def _are_weights(name: str, cells: Array) -> bool:
    rows, slack = cells.reshape(-1, cells.shape[-1]), Dense(cells).slack
    totals = rows.sum(-1)
    doubtful = [at for at, total in enumerate(totals.tolist()) if abs(total - 1) > slack / 2]
    if not doubtful:
        return False
    if not totals.all():
        raise fault(f"{name}: a row sums to 0", name, "Give each row at least one weight above 0.")
    return not all(rounded_only(list(map(decimal, row)), slack) for row in rows[doubtful].tolist())

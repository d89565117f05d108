"""BIF, the Bayesian Interchange Format 0.15, as JavaBayes, bnlearn, pgmpy and aGrUM write it."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bnkit.engine.rational import Array
from bnkit.errors import InvalidNetwork, nearest
from bnkit.formats.draft import Draft, count_of, doubles, fault, prose, unsupported, without_comments
from bnkit.formats.spellings import KEY
from bnkit.model.scenario import Dense, Scenario
from bnkit.model.text import Source, part_of

_STRING = r'"[^"\r\n]*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_BLOCK = re.compile(rf'[\s;]*+(network|variable|probability)\b\s*+((?:[^"{{}};]++|{_STRING})*+)\{{')
# A property may lack its semicolon, so it also ends at a line that starts another statement.
_PROPERTY = rf"(?:{_STRING}|\{{[^{{}}]*+\}}|[^;}}\r\n]|[\r\n]\s*+(?!(?:property|type|table|default)\b|\())*+"
# Rows come as one run, up to the next statement or the end of the block.
_STATEMENT = re.compile(
    rf"""[\s;]*+(?:
        (?P<end>\}})
      | (?P<rows>(?:\((?:[^;"{{}}]++|{_STRING})*+(?:;\s*+|(?=\}})))++)
      | type\s++discrete\s*+\[\s*+(?P<count>\w+)\s*+\]\s*+\{{(?P<states>(?:[^"{{}};]++|{_STRING})*+)\}}
      | table\b(?P<table>[^;{{}}]*+)
      | default\b(?P<default>[^;{{}}]*+)
      | property\b(?P<property>{_PROPERTY})
      | type\s++(?P<type>(?!discrete)\w+)
    )""",
    re.VERBOSE,
)
_ROW = re.compile(rf'\(((?:{_STRING}|[^;"])*)\)([^;()]*+)(?:;\s*+|\Z)')
_WORD = re.compile(r'"([^"]*)"|([^\s,|"]+)')
_KEY_AND_VALUE = re.compile(r'\s*"?(\w*)\s*=?\s*"?(.*)', re.DOTALL)
_ALLOWED = {
    "network": ("property",),
    "variable": ("property", "states", "type"),
    "probability": ("property", "rows", "table", "default"),
}


class _Block(NamedTuple):
    """Its statements are listed by their kind."""

    keyword: str
    head: str
    statements: dict[str | None, list[re.Match[str]]]

    def properties(self) -> dict[str, str]:
        properties = {}
        for statement in self.statements["property"]:
            if match := _KEY_AND_VALUE.match(statement["property"]):
                properties[match[1].lower()] = match[2].strip().removesuffix('"')
        return properties


def read(source: Source) -> Scenario:
    draft = Draft(source)
    blocks = list(_blocks(draft))
    title = description = ""
    for block in blocks:
        if block.keyword == "network":
            title, description = block.head.strip('"'), block.properties().get("description", "")
        elif block.keyword == "variable":
            _variable(draft, block)
    for block in blocks:
        if block.keyword == "probability":
            _probability(draft, block)
    return draft.scenario(title, description)


def _blocks(draft: Draft) -> Iterator[_Block]:
    content, at = draft.content, 0
    if "//" in content or "/*" in content:
        content = without_comments(content, _COMMENT)
    while head := _BLOCK.match(content, at):
        block, at = (
            _Block(head[1], draft.text(head[2].rstrip(), head.start(2)), defaultdict(list)),
            head.end(),
        )
        while (statement := _STATEMENT.match(content, at)) and statement.lastgroup in _ALLOWED[block.keyword]:
            if statement["type"]:
                raise unsupported(f"{block.head}: is of the type {statement['type']}", block.head)
            block.statements[statement.lastgroup].append(statement)
            at = statement.end()
        if not statement or not statement["end"]:
            raise draft.unexpected(content, at, f"the rest of this {block.keyword} block")
        at = statement.end()
        yield block
    if content[at:].replace(";", "").strip():
        raise draft.unexpected(content, at, "a whole network, variable or probability block")


def _names(text: str, count: int | None = None) -> list[str]:
    """Commas are optional, so a space parts two names unless it takes commas alone to give `count` of them."""
    if '"' not in text and text.count(",") + 1 == count:
        return [name.strip() for name in text.split(",")]
    return [quoted or bare for quoted, bare in _WORD.findall(text)]


def _variable(draft: Draft, block: _Block) -> None:
    name, types = part_of(block.head, block.head.strip('"')), block.statements["states"]
    if len(types) != 1:
        raise fault(f"{name}: needs one line such as: type discrete [ 2 ] {{ yes, no }};", name)
    place = draft.text(name, types[0].start("count"))
    count = count_of(types[0]["count"], place)
    states = _names(types[0]["states"], count)
    if len(states) != count:
        raise fault(f"{name}: lists {len(states)} state(s), not {count}", place)
    properties = block.properties()
    draft.declare(name, states, "chance", properties.get("label", ""), properties.get("description", ""))
    draft.spellings[name] = properties.get(KEY, "")


def _family(draft: Draft, head: str) -> list[str]:
    """The child, then its parents."""
    if not (head.startswith("(") and head.endswith(")")):
        raise fault("expected the variable and its parents in brackets", head)
    names = [name.strip() for name in head[1:-1].replace("|", ",").split(",")]
    return names if all(name in draft.nodes for name in names) else _names(head[1:-1]) or [""]


def _probability(draft: Draft, block: _Block) -> None:
    child, *parents = _family(draft, block.head)
    name = part_of(block.head, child)
    if function := block.properties().get("function"):
        fix = "Its rows may include the leak or leave it out, and BIF does not say which. Save it with full tables."
        raise fault(f"{name}: is a noisy gate (function {function}), which has two readings", name, fix)
    shape = draft.shape(name, parents)
    tables, defaults, runs = block.statements["table"], block.statements["default"], block.statements["rows"]
    if len(tables) + bool(runs) > 1 or len(defaults) > 1:
        raise fault(f"{name}: has a second table", name)
    if tables:
        draft.table(name, parents, _numbers(tables[0]["table"]), own_first=True)
        return
    states = tuple([draft.states(parent, name) for parent in parents])
    cells = _plain_rows(runs[0]["rows"], states, shape) if len(runs) == 1 and parents else None
    if cells is None:
        cells = np.full(shape, np.nan)
        if defaults:
            cells[...] = draft.cells(name, _numbers(defaults[0]["default"]), shape[-1:])
        for key, row in _any_rows(draft, name, runs, states, shape[-1]).items():
            cells[key] = row
        for gap in np.argwhere(np.isnan(cells))[:1].tolist():
            labels = ", ".join(own[at] for own, at in zip(states, gap, strict=False))
            raise fault(f"{name}: no row for ({labels})" if parents else f"{name}: has no table", name)
    draft.define(name, parents, Dense(cells))


def _numbers(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _plain_rows(text: str, states: tuple[Sequence[str], ...], shape: Sequence[int]) -> Array | None:
    """The short way: a full set of rows, split at once and read by columns. All doubt is left to `_any_rows`."""
    words = _numbers(text.replace("(", " ").replace(")", " ) ").replace(";", " ; "))
    keyed, count = len(states), math.prod(shape[:-1])
    step = keyed + shape[-1] + 2
    if (
        len(words) != count * step
        or words[keyed::step] + words[step - 1 :: step] != [")"] * count + [";"] * count
    ):
        return None
    lines = dict(zip(zip(*[words[at::step] for at in range(keyed)], strict=True), range(count), strict=True))
    del words[step - 1 :: step]
    for gone in range(1, keyed + 2):
        del words[:: step - gone]
    try:
        order = list(map(lines.__getitem__, product(*states)))
        return doubles(words, "", None).reshape(count, -1).take(order, 0).reshape(shape)
    except (KeyError, InvalidNetwork):
        return None


def _any_rows(
    draft: Draft, name: str, runs: Sequence[re.Match[str]], states: Sequence[Sequence[str]], width: int
) -> dict[tuple[int, ...], Array]:
    positions = [{state: position for position, state in enumerate(own)} for own in states]
    rows: dict[tuple[int, ...], Array] = {}
    for run in runs:
        at, end = run.span("rows")
        while at < end:
            row, place = _ROW.match(run.string, at, end), draft.text(name, at)
            labels = _names(row[1], len(states)) if row else []
            if not row or len(labels) != len(states):
                wanted = f"{len(states)} state(s) in brackets, the numbers and a semicolon"
                raise fault(f"{name}: expected a row here: {wanted}", place)
            for label, own in zip(labels, positions, strict=True):
                if label not in own:
                    raise fault(
                        f"{name}: its parent has no state '{prose(label)}'",
                        place,
                        nearest(label, own, "Its states"),
                    )
            key = tuple(own[label] for label, own in zip(labels, positions, strict=True))
            if key in rows:
                raise fault(f"{name}: has a second row for ({row[1]})", place)
            rows[key], at = draft.cells(name, _numbers(row[2]), [width], place), row.end()
    return rows

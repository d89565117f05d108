"""XDSL, the format of GeNIe and SMILE."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from xml.etree.ElementTree import Element

import numpy as np

from bnkit.errors import listing
from bnkit.formats.draft import fault, unsupported
from bnkit.formats.noisy_max import define_noisy_max
from bnkit.formats.spellings import KEY
from bnkit.formats.written import decimal
from bnkit.formats.xml_tree import XmlDraft
from bnkit.model.scenario import Kind, Scenario
from bnkit.model.text import Source

_KINDS: dict[str, Kind] = {"decision": "decision", "utility": "utility"}
_KINDS |= dict.fromkeys(("cpt", "deterministic", "noisymax"), "chance")
_WHOLE = Decimal(1)
_AGRUM = re.compile(r"aGrUM ([0-9]{1,9})\.([0-9]{1,9})")
_LAST_BACKWARDS_AGRUM = (3, 3)


def read(source: Source) -> Scenario:
    draft = XmlDraft(source)
    root = draft.root
    if root.tag != "smile":
        raise fault(f"this is not XDSL: it starts with <{root.tag}>, not <smile>", draft.at(root))
    for element in (
        *root.findall("dynamic/*"),
        *(one for one in root.findall("nodes/*") if one.get("dynamic")),
    ):
        raise unsupported(
            f"{element.get('id')}: is part of a dynamic network with temporal arcs", draft.at(element)
        )
    looks = {one.get("id"): one for one in root.iter("node")}
    nodes = [(draft.at(one, one.get("id")), one) for one in root.findall("nodes/*") if one.tag != "mau"]
    for name, element in nodes:
        if element.tag not in _KINDS:
            raise unsupported(f"{name}: is a node of the type '{element.tag}'", name)
        states = [draft.name(state.get("id")) for state in element.findall("state")]
        draft.declare(name, states, _KINDS[element.tag], *_name_and_comment(looks.get(name)))
        draft.spellings[name] = "".join(
            one.text or "" for one in element.findall("property") if one.get("id") == KEY
        )
    weights = _utility_weights(draft, root.findall("nodes/mau"))
    genie = root.find("extensions/genie")
    step = -1 if genie is not None and _is_backwards(draft, genie.get("app", "")) else 1
    for name, element in nodes:
        _table(draft, name, draft.words(element, "parents")[::step], element, weights.get(name, _WHOLE))
    title = root.get("id", "") if genie is None else genie.get("name", "")
    return draft.scenario(title, _name_and_comment(genie)[1])


def _is_backwards(draft: XmlDraft, program: str) -> bool:
    """aGrUM, up to the last release that was checked, has the first parent fastest, unlike GeNIe."""
    version = _AGRUM.match(program)
    if not version:
        return False
    backwards = (int(version[1]), int(version[2])) <= _LAST_BACKWARDS_AGRUM
    order = "first" if backwards else "last"
    draft.notes.append(f"aGrUM has not always kept GeNIe's table order; read with the {order} parent fastest")
    return backwards


def _name_and_comment(look: Element | None) -> tuple[str, str]:
    """GeNIe spells a line end in a comment as a backslash and an n."""
    return (
        ("", "")
        if look is None
        else (look.findtext("name", ""), look.findtext("comment", "").replace("\\n", "\n"))
    )


def _table(draft: XmlDraft, name: str, parents: Sequence[str], element: Element, weight: Decimal) -> None:
    if element.tag == "cpt":
        draft.table(name, parents, draft.words(element, "probabilities"))
    elif element.tag == "deterministic":
        draft.function(name, parents, draft.words(element, "resultingstates"))
    elif element.tag == "noisymax":
        _noisy_max(draft, name, parents, element)
    elif element.tag == "decision":
        draft.define(name, parents, None)
    elif weight == 1:
        draft.table(name, parents, draft.words(element, "utilities"))
    else:
        values = draft.cells(name, draft.words(element, "utilities"), draft.shape(name, parents))
        draft.table(
            name, parents, [str(Decimal(decimal(value)) * weight) for value in values.ravel().tolist()]
        )


def _noisy_max(draft: XmlDraft, name: str, parents: Sequence[str], element: Element) -> None:
    """Each parent's rows come in the order of its strengths, and then the leak's."""
    sizes = [len(draft.states(parent, name)) for parent in parents]
    rows = draft.cells(
        name, draft.words(element, "parameters"), [sum(sizes) + 1, len(draft.states(name, name))]
    )
    strengths = draft.words(element, "strengths") or [at for size in sizes for at in map(str, range(size))]
    order = draft.cells(name, strengths, [sum(sizes)])
    effects, start = {}, 0
    for parent, size in zip(parents, sizes, strict=True):
        own = order[start : start + size]
        if sorted(own) != list(range(size)):
            raise fault(f"{name}: its strengths do not list each state of {parent} once", name)
        effects[parent] = rows[start : start + size][np.argsort(own)]
        start += size
    define_noisy_max(draft, name, parents, list(effects.values()), rows[-1])


def _utility_weights(draft: XmlDraft, elements: Sequence[Element]) -> dict[str, Decimal]:
    """Utilities add up here, so each takes on the weight that the `mau` nodes above it give it."""
    sums = {draft.at(one, one.get("id")): one for one in elements}
    users: dict[str, list[tuple[str, Decimal]]] = defaultdict(list)
    for name, element in sums.items():
        parents = draft.words(element, "parents")
        if name in draft.nodes or len(sums) < len(elements):
            raise fault(f"{name}: a mau node's name is used twice", name)
        if element.find("expression") is not None:
            raise unsupported(f"{name}: joins utilities by an expression", name)
        for parent in parents:
            if parent not in sums and draft.node(parent, name).kind != "utility":
                raise unsupported(f"{name}: has weights that depend on {parent}", name)
        shares = draft.cells(name, draft.words(element, "weights"), [len(parents)]).tolist()
        for parent, share in zip(parents, shares, strict=True):
            users[parent].append((name, Decimal(decimal(share))))
    weights: dict[str, Decimal] = {}
    try:
        for name in TopologicalSorter(
            {one: [user for user, _ in own] for one, own in users.items()}
        ).static_order():
            weights[name] = sum(
                [weights[user] * share for user, share in users[name]] or [_WHOLE], Decimal(0)
            )
    except CycleError:
        raise fault("the mau nodes form a cycle", next(iter(sums))) from None
    if scaled := [name for name in draft.nodes if weights.get(name, 1) != 1]:
        draft.notes.append(f"the weights of {listing(sums)} are multiplied into {listing(scaled)}")
    return weights

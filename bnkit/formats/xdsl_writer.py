"""XDSL, the format of GeNIe and SMILE."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement

from bnkit.formats.plain import IDENTIFIER, PlainNode, Rules, plain
from bnkit.formats.spellings import KEY
from bnkit.formats.written import Written
from bnkit.formats.xml_tree import add_text, xml_text
from bnkit.model.network import Network

_TAGS = {"chance": "cpt", "decision": "decision", "utility": "utility"}


def write(network: Network) -> Written:
    model = plain(network, Rules("XDSL", IDENTIFIER, IDENTIFIER))
    layout = model.layout()
    root = Element("smile", version="1.0", id=model.name, numsamples="10000")
    nodes = SubElement(root, "nodes")
    genie = SubElement(
        SubElement(root, "extensions"), "genie", version="1.0", app="bnkit", name=model.title or model.name
    )
    _add_comment(genie, model.description)
    for node in _parents_first(model.nodes, list(layout)):
        _add_node(nodes, node)
        _add_look(genie, node, *layout[node.name])
    return Written(xml_text(root), model.notes)


def _parents_first(nodes: Sequence[PlainNode], order: Sequence[str]) -> Sequence[PlainNode]:
    """SMILE needs a node's parents above it. An order that has them so is kept."""
    at = {node.name: number for number, node in enumerate(nodes)}
    ordered = all(at[parent] < at[node.name] for node in nodes for parent in node.parents)
    return nodes if ordered else [nodes[at[name]] for name in order]


def _add_node(nodes: Element, node: PlainNode) -> None:
    element = SubElement(nodes, _TAGS[node.kind], id=node.name)
    for state, label in zip(node.states, node.state_labels, strict=True):
        SubElement(element, "state", {"id": state} | ({"label": label} if label != state else {}))
    if node.parents:
        add_text(element, "parents", " ".join(node.parents))
    if node.kind != "decision":
        add_text(element, "utilities" if node.kind == "utility" else "probabilities", " ".join(node.rows()))
    if node.record:
        SubElement(element, "property", id=KEY).text = node.record


def _add_look(genie: Element, node: PlainNode, column: int, row: int) -> None:
    look, left, top = SubElement(genie, "node", id=node.name), 40 + 160 * column, 40 + 100 * row
    add_text(look, "name", node.label)
    SubElement(look, "interior", color="e5f6f7")
    SubElement(look, "outline", color="000080")
    SubElement(look, "font", color="000000", name="Arial", size="8")
    add_text(look, "position", f"{left} {top} {left + 120} {top + 40}")
    _add_comment(look, node.description)


def _add_comment(element: Element, text: str) -> None:
    if text:
        add_text(element, "comment", text.replace("\n", "\\n"))

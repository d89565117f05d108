"""XMLBIF 0.3."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement

from bnkit.formats.plain import Rules, plain
from bnkit.formats.spellings import KEY
from bnkit.formats.written import Written
from bnkit.formats.xml_tree import add_text, xml_text
from bnkit.model.network import Network

# Any text that XML can hold and that survives having its ends trimmed.
_TEXT = r"(?!\s)[^\x00-\x1f\ud800-\udfff\ufffe\uffff]+(?<!\s)"
_TYPES = {"chance": "nature", "decision": "decision", "utility": "utility"}


def write(network: Network) -> Written:
    model = plain(network, Rules("XMLBIF", _TEXT, _TEXT))
    root = Element("BIF", VERSION="0.3")
    net = SubElement(root, "NETWORK")
    add_text(net, "NAME", model.title or model.name)
    _add_properties(net, description=model.description)
    for node in model.nodes:
        variable = SubElement(net, "VARIABLE", TYPE=_TYPES[node.kind])
        add_text(variable, "NAME", node.name)
        # aGrUM wants an outcome even of a utility.
        add_text(variable, "OUTCOME", *(node.states or ["0"]))
        _add_properties(variable, description=node.description, **{KEY: node.record})
    for node in model.nodes:
        definition = SubElement(net, "DEFINITION")
        add_text(definition, "FOR", node.name)
        add_text(definition, "GIVEN", *node.parents)
        if node.kind != "decision":
            add_text(definition, "TABLE", " ".join(node.rows()))
    return Written(xml_text(root), model.notes)


def _add_properties(element: Element, **texts: str) -> None:
    """pgmpy fails on a second equals sign, so the text gets the wide one, which our reader turns back."""
    add_text(
        element, "PROPERTY", *(f"{key} = {text.replace('=', '＝')}" for key, text in texts.items() if text)
    )

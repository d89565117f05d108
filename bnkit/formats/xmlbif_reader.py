"""XMLBIF 0.3, as Weka, SamIam, pgmpy and aGrUM write it, and JavaBayes's 0.2."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from bnkit.formats.draft import fault, unsupported
from bnkit.formats.spellings import KEY
from bnkit.formats.xml_tree import XmlDraft
from bnkit.model.scenario import Kind, Scenario
from bnkit.model.text import Source

_KINDS: dict[str, Kind] = {"decision": "decision", "utility": "utility"}
_KINDS |= dict.fromkeys(("nature", "chance", "discrete"), "chance")
_PROPERTY = re.compile(r"\s*(\w+)\s*=(.*)", re.DOTALL)


def read(source: Source) -> Scenario:
    draft = XmlDraft(source)
    root = draft.root
    if root.tag != "bif":
        fixes = {"smile": "A GeNIe file's name ends in .xdsl.", "xmlbif": "In UnBBayes, save it as .net."}
        problem = f"this is not XMLBIF 0.2 or 0.3: it starts with <{root.tag}>, not <BIF>"
        raise fault(problem, draft.at(root), fixes.get(root.tag, ""))
    networks = root.findall("network")
    if len(networks) != 1:
        raise fault(f"expected one <NETWORK>, not {len(networks)}", draft.at(root))
    for element in networks[0].findall("variable"):
        _variable(draft, element)
    for element in networks[0]:
        if element.tag in ("definition", "probability"):
            _definition(draft, element)
    return draft.scenario(networks[0].findtext("name", ""), _properties(networks[0]).get("description", ""))


def _properties(element: Element) -> dict[str, str]:
    """Those that read `key = value`. Any other is kept under the empty key."""
    properties = {}
    for one in element.findall("property"):
        match = _PROPERTY.match(one.text or "")
        key, text = (match[1].lower(), match[2].replace("＝", "=")) if match else ("", one.text or "")
        properties[key] = text.strip()
    return properties


def _variable(draft: XmlDraft, element: Element) -> None:
    name, properties = draft.at(element, element.findtext("name")), _properties(element)
    kind = (
        (element.get("TYPE") or element.get("type") or element.findtext("type") or "nature").strip().lower()
    )
    if kind not in _KINDS:
        raise unsupported(f"{name}: is of the type {kind}", name)
    states = [draft.name(one.text) for one in element.findall("outcome") or element.findall("value")]
    description = properties.get("description") or properties.get("", "")
    draft.declare(
        name, () if kind == "utility" else states, _KINDS[kind], properties.get("label", ""), description
    )
    draft.spellings[name] = properties.get(KEY, "")


def _definition(draft: XmlDraft, element: Element) -> None:
    if len(element.findall("for")) != 1:
        raise fault("expected one <FOR> in this table", draft.at(element))
    name = draft.at(element, element.findtext("for"))
    parents = [draft.name(one.text) for one in element.findall("given")]
    node = draft.node(name, name)
    for part in element:
        if part.tag not in ("for", "given", "table", "property"):
            raise unsupported(f"{name}: its table has <{part.tag.upper()}>", draft.at(part))
    if node.kind != "decision":
        words = " ".join(draft.words(element, "table")).replace(",", " ").split()
        draft.table(name, parents, words, own_first=element.tag == "probability" and node.kind == "chance")
    elif tuple(parents) != node.given:
        draft.define(name, parents, None)

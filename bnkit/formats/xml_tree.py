"""XML. The readers get plain tags in lower case, no entities, and lines for their errors."""

from __future__ import annotations

import re
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring
from xml.parsers import expat

from bnkit.errors import InvalidNetwork
from bnkit.formats.draft import UNDECODED, Draft, Places
from bnkit.model.text import Source

# The text is decoded already, and JavaBayes spells the declaration in capitals, which XML forbids.
_DECLARATION = re.compile(r"\A(\s*)(<\?xml\s[^>\r\n]*\?>)", re.IGNORECASE)


class _ElementPlaces(Places):
    """Places are counted in elements. The quick parser keeps no lines, so an error has the file read again."""

    @cached_property
    def _starts(self) -> list[tuple[int, int]]:
        parser, starts = expat.ParserCreate(), []
        parser.StartElementHandler = lambda *_: starts.append(
            (parser.CurrentLineNumber - 1, parser.CurrentColumnNumber)
        )
        parser.Parse(self.text, True)
        return starts

    def line_and_column(self, at: int) -> tuple[int, int]:
        return self._starts[at]


def _refuse_entities(source: Source, xml: str) -> None:
    """Each is declared before it is used, so none is expanded."""
    parser = expat.ParserCreate()

    def refuse(name: str, *_: object) -> None:
        where = source.location(parser.CurrentLineNumber)
        raise InvalidNetwork(f"the XML entity '{name}' is not allowed", where, "Write its text out instead.")

    parser.EntityDeclHandler = refuse
    parser.Parse(xml, True)


class XmlDraft(Draft):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        content = _DECLARATION.sub(lambda match: match[1] + " " * len(match[2]), self.content, count=1)
        xml, self.undecoded = (content, 0) if content.isascii() else UNDECODED.subn("\ufffd", content)
        self.places = _ElementPlaces(xml)
        try:
            if "<!ENTITY" in content:
                _refuse_entities(source, xml)
            self.root = fromstring(xml)
        except (ParseError, expat.ExpatError) as error:
            line, column = error.position if isinstance(error, ParseError) else (error.lineno, error.offset)
            problem = f"not valid XML: {expat.ErrorString(error.code)}"
            fix = "The file may have been cut off or damaged." if xml.strip() else "The file is empty."
            raise InvalidNetwork(problem, source.location(line, column + 1), fix) from None
        self.numbers = {element: number for number, element in enumerate(self.root.iter())}
        plain = {tag: tag.rpartition("}")[2].lower() for tag in {element.tag for element in self.numbers}}
        if any(tag != plain[tag] for tag in plain):
            for element in self.numbers:
                element.tag = plain[element.tag]

    def name(self, value: str | None) -> str:
        """Without the white space around it, and with any undecodable byte marked as one again."""
        name = (value or "").strip()
        return name.replace("\ufffd", "\udcff") if self.undecoded else name

    def at(self, element: Element, value: str | None = "") -> str:
        return self.text(self.name(value), self.numbers[element])

    def words(self, element: Element, tag: str) -> list[str]:
        """Those of all such children, so that a doubled one shows in the count."""
        return " ".join([child.text or "" for child in element.findall(tag)]).split()


def add_text(parent: Element, tag: str, *texts: str) -> None:
    """A child for each text."""
    for text in texts:
        SubElement(parent, tag).text = text


def xml_text(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'

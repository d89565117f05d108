"""Any result as blocks, text, HTML or JSON data."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import Any

from bnkit.model.network import Network
from bnkit.views import terminal
from bnkit.views.blocks import Block

_MOST_DRAWN = 60


def _view(result: object) -> ModuleType:
    return import_module("bnkit.views.documents." + type(result).__module__.rpartition(".")[2])


def document(result: object, **options: Any) -> list[Block]:
    """`exact=True` shows fractions however long they are. A view may take further options."""
    return list(_view(result).document(result, **options))


def as_data(result: object) -> dict[str, Any]:
    data: dict[str, Any] = _view(result).data(result)
    return data


def as_text(result: object) -> str:
    return terminal.render(document(result))


def as_html(result: object) -> str:
    from bnkit.views import html

    return f"<style>{html.STYLE}</style>{html.render(document(result))}{_structure(result)}"


def _structure(result: object) -> str:
    """A small network also shows its arrows. That takes no inference, so it is quick whatever the tables."""
    if not isinstance(result, Network) or len(result.scenario.definitions) > _MOST_DRAWN:
        return ""
    from bnkit.views import html
    from bnkit.views.draw import draw

    return html.picture(draw(result, show="structure").bare_svg, "The network's arrows")

"""How networks and results show themselves, in a notebook and elsewhere."""

from __future__ import annotations

from types import ModuleType


def _views() -> ModuleType:
    # The views import the results, so the results can only reach them when asked.
    from bnkit.views import display

    return display


class Displayed:
    """Subclasses that are dataclasses must say `repr=False`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(_views().as_text(self))

    def _repr_html_(self) -> str | None:
        html: str | None = _views().as_html(self)
        return html

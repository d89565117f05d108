"""A picture as SVG, with its text as text."""

from __future__ import annotations

from functools import lru_cache
from html import escape

from bnkit.views.diagram.shapes import PAPER, Box, Group, Label, Path, Picture, Spot
from bnkit.views.graphviz_layout import legible

FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"


def svg(picture: Picture) -> str:
    width, height = round(picture.width), round(picture.height)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="0 0 {width} {height}" font-family="{FONTS}" role="img">'
    )
    paper = f'<rect width="{width}" height="{height}" fill="{PAPER}"/>'
    title = f"<title>{_text(picture.description)}</title>"
    return "\n".join([opening, title, paper, *map(element, picture.groups), "</svg>\n"])


def element(group: Group, clickable: bool = False) -> str:
    inside = "".join([_shape(shape) for shape in group.shapes if not isinstance(shape, Spot)])
    spots = [shape for shape in group.shapes if isinstance(shape, Spot)] if clickable else ()
    inside += "".join([_spot(spot, first=not at) for at, spot in enumerate(spots)])
    title = f"<title>{_text(group.title)}</title>" if group.title else ""
    x, y = group.at
    return f'<g class="{group.kind}" transform="translate({x:.0f} {y:.0f})">{title}{inside}</g>'


@lru_cache(2**14)
def _text(text: str) -> str:
    return escape(legible(text))


def _shape(shape: Box | Path | Label) -> str:
    if isinstance(shape, Label):
        weight = ' font-weight="bold"' * shape.bold
        anchor = f' text-anchor="{shape.anchor}"' * (shape.anchor != "start")
        return (
            f'<text x="{shape.x:.1f}" y="{shape.y + shape.size * 0.35:.1f}" font-size="{shape.size:.3g}" '
            f'fill="{shape.colour}"{weight}{anchor}>{_text(shape.text)}</text>'
        )
    if isinstance(shape, Box):
        extra = f' rx="{shape.radius:g}"' if shape.radius else ' class="share"' * shape.share
        return f"<rect {_area(shape)}{extra}{_paint(shape)}/>"
    start, *others = [f"{x:.1f},{y:.1f}" for x, y in shape.points]
    course = f"M{start}{'C' if shape.curved else 'L'}{' '.join(others)}{'Z' * bool(shape.fill)}"
    return f'<path d="{course}"{_paint(shape)}/>'


def _spot(spot: Spot, first: bool) -> str:
    """Tab stops once in each card, and the arrow keys move within it."""
    label = _text(f"{spot.variable} = {spot.state}") + ": " + escape(spot.figure)
    return (
        f'<rect class="state" {_area(spot.area)} role="button" tabindex="{0 if first else -1}" '
        f'aria-pressed="{str(spot.chosen).lower()}" aria-label="{label}" '
        f'data-variable="{escape(spot.variable)}" data-state="{escape(spot.state)}"/>'
    )


def _area(box: Box) -> str:
    return f'x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width:.1f}" height="{box.height:.1f}"'


def _paint(shape: Box | Path) -> str:
    fill = f' fill="{shape.fill or "none"}"'
    if not shape.stroke:
        return fill
    dashes = ' stroke-dasharray="5 3"' * shape.dashed
    return f'{fill} stroke="{shape.stroke}" stroke-width="{shape.line:g}"{dashes}'

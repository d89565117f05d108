"""A picture as PNG or PDF, painted by Graphviz: shapes as its background, and each label as a pinned node."""

from __future__ import annotations

import math
from collections.abc import Iterator

from bnkit.views.diagram.shapes import Box, Label, Path, Picture, Point, text_width
from bnkit.views.graphviz_layout import escaped, render

_DOTS_PER_POINT = 3
# Cairo cannot make an image with a longer side, and PDF readers refuse a longer page.
_LONGEST_PNG, _LONGEST_PDF = 32_000, 14_400
_MOST_PIXELS = 60e6
# How far a cubic's handles lie from a corner, as a share of the radius, to make a quarter circle.
_HANDLE = 0.448


def printed(picture: Picture, format: str) -> bytes:
    width, height = picture.width, picture.height
    strokes: list[str] = []
    labels: list[str] = []
    for group in picture.groups:
        for shape in group.shapes:
            origin = (group.at[0], height - group.at[1])
            if isinstance(shape, Label):
                labels.append(f"t{len(labels)} [{_pinned(shape, origin)}]")
            elif isinstance(shape, Box | Path):
                strokes += _xdot(_outline(shape) if isinstance(shape, Box) else shape, origin)
    if format == "png":
        scale = min(
            _DOTS_PER_POINT, _LONGEST_PNG / max(width, height), math.sqrt(_MOST_PIXELS / width / height)
        )
    else:
        scale = min(1, _LONGEST_PDF / max(width, height))
    # DOT's reader takes a string of any length, but only in lines of up to 16 kB.
    operations = " ".join(strokes)
    background = "\\\n".join(operations[start : start + 8000] for start in range(0, len(operations), 8000))
    # The viewport fixes the page, whatever room the labels' nodes take.
    viewport = f"{width * scale:.0f},{height * scale:.0f},{scale},{width / 2},{height / 2}"
    return render(
        f'graph {{ layout=nop2 notranslate=true pad=0 margin=0 dpi=72 viewport="{viewport}" '
        f'_background="{background}"\n'
        "node [shape=none margin=0 fixedsize=true height=0.3]\n" + "\n".join(labels) + "}",
        format,
    )


def _pinned(label: Label, origin: Point) -> str:
    room = 2 * text_width(label.text, label.size, label.bold) + 10
    shift, ending = {"start": (room / 2, r"\l"), "middle": (0, ""), "end": (-room / 2, r"\r")}[label.anchor]
    return (
        f'pos="{origin[0] + label.x + shift:.2f},{origin[1] - label.y:.2f}" width={room / 72:.4f} '
        f'label="{escaped(label.text)}{ending}" fontsize={label.size:.2f} fontcolor="{label.colour}" '
        f'fontname="Helvetica, Arial, Liberation Sans, DejaVu Sans{" Bold" * label.bold}"'
    )


def _outline(box: Box) -> Path:
    left, top, right, bottom = box.x, box.y, box.x + box.width, box.y + box.height
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    if not box.radius:
        return Path([*corners, corners[0]], box.fill, box.stroke, box.line, dashed=box.dashed)
    points: list[Point] = []
    headings = [(0, -1), (1, 0), (0, 1), (-1, 0), (0, -1)]
    for (x, y), (in_x, in_y), (out_x, out_y) in zip(corners, headings, headings[1:], strict=False):
        reach, handle = box.radius, box.radius * _HANDLE
        start = (x - in_x * reach, y - in_y * reach)
        points += [points[-1], start, start] if points else [start]
        points += [(x - in_x * handle, y - in_y * handle), (x + out_x * handle, y + out_y * handle)]
        points.append((x + out_x * reach, y + out_y * reach))
    return Path([*points, points[-1], points[0], points[0]], box.fill, box.stroke, box.line, True, box.dashed)


def _xdot(path: Path, origin: Point) -> Iterator[str]:
    """See https://graphviz.org/docs/outputs/canon/#xdot; a string there is its length, a dash and its bytes."""
    points = " ".join(f"{origin[0] + x:.2f} {origin[1] - y:.2f}" for x, y in path.points)
    pen = path.stroke or "#ffffff00"
    for style in (f"setlinewidth({path.line:g})", "dashed" if path.dashed else "solid"):
        yield f"S {len(style)} -{style}"
    yield f"c {len(pen)} -{pen}"
    if path.fill:
        yield f"C {len(path.fill)} -{path.fill} {'b' if path.curved else 'P'} {len(path.points)} {points}"
    else:
        yield f"{'B' if path.curved else 'L'} {len(path.points)} {points}"

"""Natural frequencies as a tree: a crowd, split by hypothesis and then by the evidence."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator

from bnkit.analysis.bayes import Frequencies
from bnkit.analysis.explain import Explanation
from bnkit.errors import InvalidQuery
from bnkit.inference.results import Value
from bnkit.views.brief import term
from bnkit.views.diagram.shapes import AMBER, BLUE, INK, PALE_AMBER, PAPER, QUIET, RULE
from bnkit.views.documents.explain import evidence_label, headline, moral
from bnkit.views.graphviz_layout import escaped, render

# The outline, its width, the fill and the text. Dark, pale and white stay apart in grey.
_PLAIN = INK, 1.2, PAPER, INK
_ASKED = BLUE, 2.0, BLUE, PAPER
_MATCHING = AMBER, 2.0, PALE_AMBER, INK
_RULED_OUT = RULE, 1.0, PAPER, QUIET
_SETTINGS = f"""
graph [rankdir=LR, ordering=out, nodesep=0.16, ranksep=0.4, pad=0.3, bgcolor="{PAPER}", labelloc=t]
graph [fontname=Helvetica, fontcolor="{INK}"]
node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, margin="0.18,0.08"]
edge [arrowhead=none, tailport=e, headport=w, color="{QUIET}", penwidth=1.2]
edge [fontname=Helvetica, fontsize=10, fontcolor="{QUIET}"]
"""
_LINE = 28


def tree_of(result: Explanation) -> Callable[[str], bytes]:
    """What draws the tree in a given format."""
    crowd = result.frequencies
    if crowd is None:
        why = result.notes[0] if result.notes else "Ask for a probability, with a finding after the bar."
        raise InvalidQuery("there are no natural frequencies to draw", fix=why)
    body = "\n".join(
        [_SETTINGS, f"label=<{_heading(result, crowd)}>", *_statements(crowd, evidence_label(result))]
    )
    return lambda format: render(f"digraph {{ {'dpi=160' * (format == 'png')} {body} }}", format)


def _statements(crowd: Frequencies, evidence: str) -> Iterator[str]:
    middle, last = _inches(max((one.label for one in crowd.branches), key=len)), _inches(evidence)
    yield _box("all", crowd.cases, "cases", _PLAIN, 1.1)
    for number, (label, cases, matching, asked, prior, likelihood) in enumerate(crowd.branches):
        own = f"h{number}"
        yield _box(own, cases, label, _PLAIN, middle)
        yield _arrow("all", own, prior)
        if cases:
            look = _RULED_OUT if not matching else _ASKED if asked else _MATCHING
            yield _box(f"{own}e", matching, evidence, look, last)
            yield _box(f"{own}n", cases - matching, "otherwise", _RULED_OUT, last)
            yield _arrow(own, f"{own}e", likelihood)
            yield f'{own} -> {own}n [style=dashed, color="{RULE}"]'


def _inches(label: str) -> float:
    """A width that the boxes of one column can share."""
    return max(1.3, 0.45 + 0.085 * min(len(label), _LINE))


def _text(text: str, width: int, size: int) -> str:
    lines = textwrap.wrap(text, width, max_lines=4, placeholder=" …") or [""]
    return f'<font point-size="{size}">{"<br/>".join(map(escaped, lines))}</font>'


def _stack(padding: int, *rows: str) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{cells}</table>'


def _heading(result: Explanation, crowd: Frequencies) -> str:
    sentence = moral(result, crowd) + " The counts are rounded." * crowd.rounded
    title = headline(result).replace(" ≈ ", "\N{NO-BREAK SPACE}≈\N{NO-BREAK SPACE}")
    return _stack(4, f"<b>{_text(title, 74, 13)}</b>", _text(sentence, 90, 11), _text("", 1, 4))


def _box(name: str, count: int, label: str, look: tuple[str, float, str, str], inches: float) -> str:
    outline, pen, fill, ink = look
    text = _stack(1, f"<b>{_text(f'{count:,}', _LINE, 16)}</b>", _text(label, _LINE, 11))
    colours = f'color="{outline}", fillcolor="{fill}", fontcolor="{ink}"'
    return f"{name} [label=<{text}>, width={inches:.2f}, penwidth={pen}, {colours}]"


def _arrow(tail: str, head: str, share: Value | None) -> str:
    return f"{tail} -> {head} [label=<{escaped('' if share is None else '× ' + term(share))}>]"

"""Natural frequencies as a tree: a crowd, split by hypothesis and then by the evidence."""

from __future__ import annotations

import textwrap

from bnkit.analysis.bayes import Frequencies
from bnkit.analysis.explain import Explanation
from bnkit.errors import InvalidQuery
from bnkit.inference.results import Value
from bnkit.views.brief import term
from bnkit.views.diagram.shapes import AMBER, BLUE, INK, PALE_AMBER, PAPER, QUIET, RULE
from bnkit.views.documents.explain import evidence_label, headline, moral
from bnkit.views.graphviz_layout import escaped

# The outline, its width, the fill and the text. Dark, pale and white stay apart in grey.
_PLAIN = INK, 1.2, PAPER, INK
_ASKED = BLUE, 2.0, BLUE, PAPER
_MATCHING = AMBER, 2.0, PALE_AMBER, INK
_RULED_OUT = RULE, 1.0, PAPER, QUIET


def tree_dot(result: Explanation) -> str:
    crowd = result.frequencies
    if crowd is None:
        why = result.notes[0] if result.notes else "Ask for a probability, with a finding after the bar."
        raise InvalidQuery("there are no natural frequencies to draw", fix=why)
    evidence, statements = evidence_label(result), [_box("all", crowd.cases, "cases", _PLAIN)]
    for number, (label, cases, matching, asked, prior, likelihood) in enumerate(crowd.branches):
        own = f"h{number}"
        statements += [_box(own, cases, label, _PLAIN), _arrow("all", own, prior)]
        if cases:
            look = _RULED_OUT if not matching else _ASKED if asked else _MATCHING
            statements += [
                _box(f"{own}e", matching, evidence, look),
                _box(f"{own}n", cases - matching, "otherwise", _RULED_OUT),
                _arrow(own, f"{own}e", likelihood),
                f'{own} -> {own}n [style=dashed, color="{RULE}"]',
            ]
    return "\n".join(
        [
            "digraph {",
            f'graph [rankdir=LR, ordering=out, nodesep=0.16, ranksep=0.4, pad=0.3, bgcolor="{PAPER}", fontname=Helvetica,',
            f'  fontcolor="{INK}", labelloc=t, label=<{_heading(result, crowd)}>]',
            'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, margin="0.18,0.08", width=1.3]',
            f'edge [arrowhead=none, color="{QUIET}", penwidth=1.2, fontname=Helvetica, fontsize=10, fontcolor="{QUIET}"]',
            *statements,
            "}",
        ]
    )


def _lines(text: str, width: int) -> str:
    return "<br/>".join(map(escaped, textwrap.wrap(text, width, max_lines=4, placeholder=" …") or [""]))


def _heading(result: Explanation, crowd: Frequencies) -> str:
    sentence = moral(result, crowd) + " The counts are rounded." * crowd.rounded
    return (
        f'<table border="0" cellpadding="3"><tr><td><font point-size="14"><b>{_lines(headline(result), 64)}</b></font></td></tr>'
        f'<tr><td><font point-size="11">{_lines(sentence, 84)}</font></td></tr><tr><td height="10"></td></tr></table>'
    )


def _box(name: str, count: int, label: str, look: tuple[str, float, str, str]) -> str:
    outline, width, fill, ink = look
    rows = f'<font point-size="16"><b>{count:,}</b></font>', _lines(label, 28)
    text = f'<table border="0" cellspacing="0" cellpadding="1">{"".join(f"<tr><td>{row}</td></tr>" for row in rows)}</table>'
    return (
        f'{name} [label=<{text}>, color="{outline}", penwidth={width}, fillcolor="{fill}", fontcolor="{ink}"]'
    )


def _arrow(tail: str, head: str, share: Value | None) -> str:
    return f"{tail} -> {head} [label=<{escaped('' if share is None else '× ' + term(share))}>]"

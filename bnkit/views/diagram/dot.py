"""The same cards as a Graphviz graph, for those who want to restyle it or lay it out themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import graphviz

from bnkit.model.network import Utility
from bnkit.views.blocks import Grid
from bnkit.views.diagram.beliefs import state_figures
from bnkit.views.diagram.bodies import listed_states
from bnkit.views.diagram.cards import STYLES, TABLE_SIZE, role_of, utility_text
from bnkit.views.diagram.folding import Fold, observed_runs
from bnkit.views.diagram.picture import Scene, arrows_of, caption
from bnkit.views.diagram.shapes import BLUE, INK, QUIET, RULE
from bnkit.views.diagram.subject import node_at
from bnkit.views.figures import decimal_text
from bnkit.views.graphviz_layout import escaped
from bnkit.views.tables import table_blocks

_ARROWS = {
    "plain": {},
    "cut": {"style": "dashed", "color": RULE, "arrowhead": "teetee"},
    "known": {"style": "dashed"},
    "open": {"color": BLUE, "penwidth": "2.8"},
}


def dot(scene: Scene) -> str:
    subject = scene.subject
    lines = filter(None, (subject.network.scenario.title, *caption(subject)))
    graph = graphviz.Digraph(
        graph_attr={
            "label": f"<{'<br/>'.join(map(escaped, lines)) or ' '}>",
            "labelloc": "t",
            "fontname": "Helvetica",
        },
        node_attr={"fontname": "Helvetica", "fontsize": "12"},
        edge_attr={"color": QUIET},
    )
    for number, fold in enumerate(scene.folds):
        first, role = node_at(subject.network, fold.nodes[0]), role_of(subject, fold)
        style, utility = STYLES[role], isinstance(first, Utility)
        rounded = not isinstance(first, Utility) and not first.decision
        cells = "".join(f"<tr>{_cells(row)}</tr>" for row in _rows(scene, fold))
        graph.node(
            f"n{number}",
            f'<<table border="0"><tr><td><b>{escaped(fold.name)}</b></td></tr>{cells}</table>>',
            shape="diamond" if utility else "box",
            style=",".join(["filled", *["rounded"] * rounded, *["dashed"] * style.dashed]),
            fillcolor=style.head,
            fontcolor=style.text,
            color=style.stroke if rounded else INK,
            penwidth=str(style.line),
            peripheries=str(1 + (len(fold.nodes) > 1)),
            **{"class": role},
        )
    for (tail, head), kind in arrows_of(scene).items():
        graph.edge(f"n{tail}", f"n{head}", **_ARROWS[kind])
    source: str = graph.source
    return source


def _cells(row: Sequence[object]) -> str:
    return "".join(f'<td align="left">{escaped(str(cell))}</td>' for cell in row)


def _rows(scene: Scene, fold: Fold) -> Iterator[Sequence[object]]:
    network, beliefs, node = scene.subject.network, scene.beliefs, fold.nodes[0]
    first = node_at(network, node)
    if isinstance(first, Utility):
        yield [utility_text(beliefs, fold)]
    elif len(fold.nodes) > 1:
        yield from ([run] for run in observed_runs(network, fold, scene.subject.held))
    elif node in beliefs.choices:
        choice = beliefs.choices[node]
        yield from (
            (name, decimal_text(value), "best" * (name in choice.best))
            for name, value in choice.values.items()
        )
    elif node in beliefs.posteriors:
        states = listed_states(beliefs.posteriors[node].probabilities)
        for state, figure in zip(states, state_figures(beliefs.posteriors[node], states), strict=True):
            yield first.states[state], figure
        yield from [[f"and {len(first.states) - len(states):,} more"]] * (len(states) < len(first.states))
    elif node in scene.subject.held:
        yield [f"= {first.states[scene.subject.held[node]]}"]
    if scene.show == "tables":
        for block in table_blocks(network, [node_at(network, one) for one in fold.nodes], *TABLE_SIZE):
            yield from [block.header, *block.rows] if isinstance(block, Grid) else [[block.text]]

"""`draw`: a network, a question and its answer as one picture."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

from bnkit import limits
from bnkit.errors import InvalidQuery, Location, nearest, printable
from bnkit.formats.disk import PathLike, refuse_overwriting, write_whole
from bnkit.inference.possibility import is_possible
from bnkit.inference.situation import clash, situate
from bnkit.language.questions import Evidence
from bnkit.model.network import Network
from bnkit.views.diagram import shapes
from bnkit.views.diagram.beliefs import Beliefs, beliefs_of
from bnkit.views.diagram.cards import Show
from bnkit.views.diagram.folding import Fold, arrows_between, folds_of
from bnkit.views.diagram.picture import Scene, caption, compose
from bnkit.views.diagram.subject import Subject, in_focus, subject_of
from bnkit.views.diagram.svg import svg

FORMATS = ("svg", "png", "pdf", "dot")
MOST_CARDS = 3000
MOST_ARROWS = 20_000


@dataclass(frozen=True, repr=False, eq=False)
class Diagram:
    """A picture that shows itself in a notebook. `save` writes it to a file."""

    scene: Scene

    @cached_property
    def _picture(self) -> shapes.Picture:
        return compose(self.scene)

    @property
    def svg(self) -> str:
        return svg(self._picture)

    @property
    def bare_svg(self) -> str:
        """With no caption and no key, for a page that has its own."""
        return svg(compose(self.scene, captioned=False))

    @property
    def dot(self) -> str:
        from bnkit.views.diagram.dot import dot

        return dot(self.scene)

    def render(self, format: str) -> bytes:
        """The content of an `svg`, `png`, `pdf` or `dot` file."""
        from bnkit.views.diagram.printing import printed

        if format not in FORMATS:
            raise InvalidQuery(f"there is no format '{format}'", fix=nearest(format, FORMATS, "The formats"))
        if format in ("png", "pdf"):
            return printed(self._picture, format)
        return (self.svg if format == "svg" else self.dot).encode()

    def save(self, path: PathLike) -> None:
        """The file's ending chooses the format."""
        refuse_overwriting(path, self.scene.subject.network.scenario.file)
        write_whole(path, self.render(format_of(path)))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        subject, count = self.scene.subject, sum(len(fold.nodes) for fold in self.scene.folds)
        head = f"Diagram of {subject.network.scenario.title or 'a network'} ({count:,} variable{'s' * (count != 1)})"
        lines = (head, *caption(subject), 'To see it: .save("diagram.svg"), or .png, .pdf or .dot')
        return "\n".join(map(printable, filter(None, lines)))


def format_of(path: PathLike) -> str:
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in (*FORMATS, "gv"):
        where = Location(os.fspath(path))
        raise InvalidQuery(
            "a diagram's name ends in .svg, .png, .pdf or .dot", where, "The ending chooses the format."
        )
    return "dot" if ending == "gv" else ending


def draw(
    network: Network,
    question: Evidence = None,
    evidence: Evidence = None,
    *,
    show: Show = "posteriors",
    relevant: bool = False,
    around: str | Sequence[str] = (),
    steps: int = 1,
    fold: bool = True,
    exact: bool | None = None,
    engine: str = "bnkit",
) -> Diagram:
    """Draw the network. `question` is a question, findings as text, or a mapping of variable to state.

    `show` is "posteriors", "tables" (as well) or "structure" (alone). `relevant` keeps only what bears on the
    question, and `around` only these variables and those within `steps` arrows of them. Long repeats are
    folded into plates unless `fold` is False.
    """
    if show not in get_args(Show):
        raise InvalidQuery(
            f"a diagram cannot show '{show}'", fix=nearest(show, get_args(Show), "It can show")
        )
    subject = subject_of(network, question, evidence, exact, engine)
    nodes = in_focus(subject, relevant, [around] if isinstance(around, str) else around, steps)
    if show == "posteriors" and subject.asks and subject.asks[0].kind == "independent":
        show = "structure"
    return Diagram(scene_of(subject, nodes, folds_of(network, nodes, subject.roles, fold), show, engine))


def scene_of(subject: Subject, nodes: Sequence[int], folds: Sequence[Fold], show: Show, engine: str) -> Scene:
    fix = "Show a part with --around VARIABLE or --relevant."
    limits.require(len(folds), MOST_CARDS, "cards in one diagram", fix)
    limits.require(len(arrows_between(subject.network, folds)), MOST_ARROWS, "arrows in one diagram", fix)
    if show != "structure":
        return Scene(subject, beliefs_of(subject, nodes, engine), folds, show)
    if subject.findings and subject.result is None:
        situation = situate(subject.network, subject.findings)
        if not is_possible(situation.network, situation.evidence):
            raise clash(subject.network, subject.findings)
    return Scene(subject, Beliefs(), folds, show)

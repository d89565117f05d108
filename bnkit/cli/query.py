from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import click

from bnkit.cli import options, output
from bnkit.errors import Error, InvalidQuery
from bnkit.inference.query import query
from bnkit.inference.results import Result
from bnkit.language.questions import Evidence
from bnkit.model.network import Network
from bnkit.model.scenario import StoredQuery
from bnkit.views import display
from bnkit.views.blocks import Line


@click.command("query")
@options.with_network
@click.argument("questions", nargs=-1, metavar="[QUESTION]...")
@options.with_evidence
@click.option(
    "--top", type=click.IntRange(1), default=1, metavar="K", help="Rank the K best for MAP and MPE."
)
@options.exact_option
@options.engine_option
@options.json_option
def command(
    network: Network, questions: Sequence[str], evidence: Evidence, as_json: bool, **how: Any
) -> None:
    """Answer questions; with none, the file's own.

    \b
    Examples:
      bnkit query monty-hall "P(Door3 | host opens 2)"
      bnkit query taxi "P(taxi)" --given "witness says green" --set accuracy=0.9
    """
    asked = [(StoredQuery(text), query(network, text, evidence, **how)) for text in questions]
    answers = asked or list(_stored_answers(network, evidence, how))
    if as_json:
        output.show_json({"results": [display.as_data(result) for _, result in answers]})
        return
    for stored, result in answers:
        settings = ", ".join(f"{name} = {value}" for name, value in stored.set.items())
        remarks = [
            Line(f"  {text}", "quiet") for text in (settings and f"with {settings}", stored.note) if text
        ]
        output.show_blocks([*display.document(result, exact=bool(how["exact"])), *remarks])


def _stored_answers(
    network: Network, evidence: Evidence, how: dict[str, Any]
) -> Iterator[tuple[StoredQuery, Result]]:
    from bnkit.inference.check import ask_stored, stored_networks

    if not network.scenario.queries:
        example = f'bnkit query FILE "P({network.variables[0].name})"'
        raise InvalidQuery("this file stores no questions", fix=f"Ask one: {example}")
    for stored, own in stored_networks(network):
        if isinstance(own, Error):
            raise own
        yield stored, ask_stored(own, stored, evidence, **how)

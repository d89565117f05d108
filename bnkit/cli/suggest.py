from __future__ import annotations

import click

from bnkit.cli import options, output
from bnkit.errors import InvalidQuery
from bnkit.language.questions import Evidence
from bnkit.model.network import Network


@click.command("suggest")
@options.with_network
@click.argument("variable")
@options.with_evidence
@click.option("--top", type=click.IntRange(1), default=20, metavar="K", help="Show the K best. [default: 20]")
@click.option("--exact", is_flag=True, hidden=True)
@options.engine_option
@options.json_option
def command(
    network: Network, variable: str, evidence: Evidence, top: int, exact: bool, engine: str, as_json: bool
) -> None:
    """Rank what to observe next, by its expected information about VARIABLE.

    \b
    Example:
      bnkit suggest diagnosis pneumonia --given fever
    """
    from bnkit.analysis.suggest import suggest

    if exact:
        raise InvalidQuery(
            "information is a logarithm, so it has no exact fraction", fix="Leave out --exact."
        )
    output.show(suggest(network, variable, evidence, engine=engine), as_json, top=top)

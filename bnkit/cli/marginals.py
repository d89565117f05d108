from __future__ import annotations

from collections.abc import Sequence

import click

from bnkit.cli import options, output
from bnkit.inference.marginals import marginals
from bnkit.language.questions import Evidence
from bnkit.model.network import Network


@click.command("marginals")
@options.with_network
@click.argument("variables", nargs=-1, metavar="[VARIABLE]...")
@click.option("--relevant", is_flag=True, help="Also show all that bears on the named variables.")
@click.option(
    "--around", multiple=True, metavar="VARIABLE", help="Show this one and its neighbours. Repeatable."
)
@options.with_evidence
@options.exact_option
@options.engine_option
@options.json_option
def command(
    network: Network,
    variables: Sequence[str],
    relevant: bool,
    around: Sequence[str],
    evidence: Evidence,
    exact: bool | None,
    engine: str,
    as_json: bool,
) -> None:
    """Show every variable's posterior with bars, or only some.

    \b
    Examples:
      bnkit marginals taxi --given "witness says green"
      bnkit marginals weather --around "weather(100)"
    """
    result = marginals(
        network,
        evidence,
        variables=variables,
        relevant=relevant,
        around=around,
        exact=bool(exact),
        engine=engine,
    )
    output.show(result, as_json, exact=bool(exact))

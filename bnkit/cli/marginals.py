from __future__ import annotations

import click

from bnkit.cli import options, output
from bnkit.inference.marginals import marginals
from bnkit.language.questions import Evidence
from bnkit.model.network import Network


@click.command("marginals")
@options.with_network
@options.with_evidence
@options.exact_option
@options.engine_option
@options.json_option
def command(network: Network, evidence: Evidence, exact: bool | None, engine: str, as_json: bool) -> None:
    """Show every variable's posterior, with bars.

    \b
    Example:
      bnkit marginals taxi --given "witness says green"
    """
    result = marginals(network, evidence, exact=bool(exact), engine=engine)
    output.show(result, as_json, exact=bool(exact))

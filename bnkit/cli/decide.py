from __future__ import annotations

from typing import Any

import click

from bnkit.cli import options, output
from bnkit.language.questions import Evidence
from bnkit.model.network import Network


@click.command("decide")
@options.with_network
@options.with_evidence
@click.option(
    "--information/--no-information",
    default=True,
    help="Find the gain from seeing each variable first. [default: yes]",
)
@options.exact_option
@options.engine_option
@options.json_option
def command(network: Network, evidence: Evidence, as_json: bool, **how: Any) -> None:
    """Find the best policy, its expected utility, and the value of information.

    \b
    Examples:
      bnkit decide monty-decision
      bnkit decide policy --set chance=0.04
    """
    from bnkit.analysis.decide import decide

    output.show(decide(network, evidence, **how), as_json, exact=bool(how["exact"]))

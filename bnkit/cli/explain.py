from __future__ import annotations

from typing import Any

import click

from bnkit.cli import options, output
from bnkit.language.questions import Evidence
from bnkit.model.network import Network


@click.command("explain")
@options.with_network
@click.argument("question")
@options.with_evidence
@click.option("--steps", is_flag=True, help="Also show the elimination, table by table.")
@options.output_option("Also draw the natural frequencies as a tree: SVG, PNG or PDF.", required=False)
@options.exact_option
@options.engine_option
@options.json_option
def command(
    network: Network, question: str, evidence: Evidence, out: str | None, as_json: bool, **how: Any
) -> None:
    """Show the working behind an answer.

    \b
    Examples:
      bnkit explain taxi "P(Green | witness says green)" -o tree.svg
      bnkit explain monty-hall "P(car | host opens 2)" --steps
    """
    from bnkit.analysis.explain import explain

    result = explain(network, question, evidence, **how)
    if out is not None:
        from bnkit.views.charts.chart import chart

        chart(result).save(out)
    output.show(result, as_json, exact=bool(how["exact"]))

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bnkit.cli import output
from bnkit.cli.options import with_network

if TYPE_CHECKING:
    from bnkit.model.network import Network


@click.command("convert")
@with_network
@click.argument("out", type=click.Path())
def command(network: Network, out: str) -> None:
    """Write a network in another format.

    FILE may be YAML, BIF, XMLBIF, NET, XDSL, DNE or UAI. OUT ends in .yaml, .bif, .xmlbif, .net or .xdsl.
    Either may have .gz after that. Whatever has to change is reported.

    \b
    Examples:
      bnkit convert asia.bif asia.yaml
      bnkit convert taxi taxi.xdsl --set accuracy=0.9
    """
    from bnkit.formats.files import write_network

    for note in write_network(network, out):
        output.note(note)
    output.note(f"Wrote {out}.")
